use consort_protocol::Decision;
use serde_json::json;

use crate::{
    site::{Site, ok, redirect, response},
    world::{Outcome, World},
};

async fn read(site: &Site, path: &str) -> Outcome {
    World::at(site)
        .call("read_url", json!({"url": site.url(path)}))
        .await
}

async fn served(answer: Vec<u8>) -> Outcome {
    read(&Site::start([("/", answer)]).await, "/").await
}

#[tokio::test]
async fn html_becomes_markdown_without_scripts_styles_or_menus() {
    let html = r#"<title>The
        guide</title><meta name="Description" content="How to"><style>p { color: red }</style>
        <nav><a href="/">Home</a></nav><h1>Start</h1><script>track()</script>
        <p>Run <code>make</code>, then <a href="/next">go on</a>. <img src="data:image/png;base64,AAAA" alt="A chart"></p>
        <pre>a &lt; b</pre>"#;
    let site = Site::start([("/guide", ok("Text/HTML; charset=utf-8", html))]).await;
    let outcome = read(&site, "/guide").await;
    let text = "# Start\n\nRun `make`, then [go on](/next). A chart\n\n```\na < b\n```";
    let expected = json!({
        "url": site.url("/guide"), "finalUrl": site.url("/guide"), "status": 200, "text": text, "truncated": false,
        "contentType": "Text/HTML; charset=utf-8", "title": "The guide", "description": "How to",
    });
    assert_eq!(outcome.value, expected);
    assert_eq!(outcome.text, format!("Title: The guide\n\n{text}"));
}

#[tokio::test]
async fn bodies_are_read_by_their_type_and_charset() {
    for (kind, body, expected) in [
        (
            "application/json",
            &b"{ \"a\": \"<b>\" }"[..],
            "{ \"a\": \"<b>\" }",
        ),
        ("text/plain; charset=\"ISO-8859-1\"", b"caf\xe9", "café"),
        ("text/markdown", "\u{feff}# café".as_bytes(), "# café"),
        ("text/plain", b"\xff\xfeh\0i\0", "hi"),
        ("application/octet-stream", b"fn main() {}", "fn main() {}"),
        (
            "text/html",
            b"<header>Sign in</header><main>Content</main>",
            "Content",
        ),
        ("text/html", b"<main></main><p>Content", "Content"),
        ("text/html", b"<meta charset=Shift_JIS><p>\x93\xfa\x96\x7b", "日本"),
        (
            "text/html",
            b"<!-- <meta charset=gbk> --><META HTTP-EQUIV='Content-Type' CONTENT='text/html; CHARSET=windows-1251'>\xe4\xe0",
            "да",
        ),
        ("text/html; charset=utf-8", "<meta charset=gbk>é".as_bytes(), "é"),
        ("text/html", "<meta charset=utf-16>é".as_bytes(), "é"),
        (
            "application/xhtml+xml",
            b"<?xml version='1.0' encoding='ISO-8859-1'?><p>caf\xe9</p>",
            "café",
        ),
        (
            "text/html",
            b"<p>caf\xe9 noir",
            "[The page is not valid UTF-8. Each \u{fffd} stands for bytes that could not be read.]\n\ncaf\u{fffd} noir",
        ),
    ] {
        assert_eq!(served(ok(kind, body)).await.text, expected, "{kind}");
    }
}

#[tokio::test]
async fn what_cannot_be_read_names_its_cause() {
    for (answer, cause) in [
        (ok("application/pdf", "%PDF-1.7"), "application/pdf"),
        (ok("application/zip", "PK\0\0"), "only text"),
        (response(200, "content-encoding: gzip", "x"), "gzip"),
        (
            response(503, "content-type: text/plain", "Back soon"),
            "503 Service Unavailable.\n\nBack soon",
        ),
        (
            b"HTTP/1.1 200 X\r\ncontent-length: 99\r\n\r\nhalf".to_vec(),
            "broke off",
        ),
        (
            ok("text/html", "<div>".repeat(1000)),
            "could not be converted",
        ),
        (ok("text/html", "<div>".repeat(500_000)), "tags open"),
        (redirect("/"), "more than 10 times"),
    ] {
        served(answer).await.assert_fails_with(cause);
    }
}

#[tokio::test]
async fn nesting_within_the_limit_is_read() {
    assert_eq!(
        served(ok("text/html", "<div>".repeat(250) + "Deep"))
            .await
            .text,
        "Deep"
    );
}

#[tokio::test]
async fn long_text_is_cut_by_characters_and_can_be_read_on() {
    let site = Site::start([
        ("/", ok("text/plain", "αβγδε")),
        ("/big", ok("text/plain", "x".repeat(6 << 20))),
    ])
    .await;
    let world = World::at(&site);
    let first = world
        .call("read_url", json!({"url": site.url("/"), "max_chars": 3}))
        .await;
    assert_eq!(
        (first.text.as_str(), &first.value["truncated"]),
        (
            "αβγ\n\n[2 more characters. Read on with offset 3.]",
            &json!(true)
        )
    );
    let second = world
        .call("read_url", json!({"url": site.url("/"), "offset": 3}))
        .await;
    assert_eq!(
        (second.text.as_str(), &second.value["truncated"]),
        ("δε", &json!(false))
    );
    let end = world
        .call(
            "read_url",
            json!({"url": site.url("/big"), "offset": (5 << 20) - 2}),
        )
        .await;
    assert_eq!(end.text, "xx\n\n[Only the first 5 MiB were fetched.]");
}

#[tokio::test]
async fn a_loopback_address_is_not_contacted_without_approval() {
    let site = Site::start([("/", ok("text/plain", "Inside"))]).await;
    let outcome = World {
        decisions: &[],
        ..World::at(&site)
    }
    .call("read_url", json!({"url": site.url("/")}))
    .await;
    outcome.assert_fails_with("refused");
    assert_eq!(
        (outcome.asked, site.requests().len()),
        (vec![site.rule()], 0)
    );
}

#[tokio::test]
async fn each_redirect_to_another_server_is_judged() {
    let inner = Site::start([("/end", ok("text/plain", "Inside"))]).await;
    let outer = Site::start([
        ("/", redirect("/hop")),
        ("/hop", redirect(&inner.url("/end"))),
    ])
    .await;
    let input = json!({"url": outer.url("/")});

    let refused = read(&outer, "/").await;
    refused.assert_fails_with(&format!("redirects to {}", inner.url("/end")));
    assert_eq!(refused.asked, [outer.rule(), inner.rule()]);
    let rule = inner.rule();
    let decisions = &[Decision::Once; 2];
    World {
        deny: &[&rule],
        decisions,
        ..World::at(&outer)
    }
    .call("read_url", input.clone())
    .await
    .assert_fails_with("denies");
    assert_eq!(inner.requests().len(), 0);

    let approved = World {
        decisions,
        ..World::at(&outer)
    }
    .call("read_url", input)
    .await;
    assert_eq!(
        approved.text,
        format!("Redirected to {}\n\nInside", inner.url("/end"))
    );
}

#[tokio::test]
async fn a_name_is_reached_at_its_judged_address_and_never_through_a_proxy_if_private() {
    let site = Site::start([("/", ok("text/plain", "Inside"))]).await;
    let proxy = Site::start([]).await;
    let host = format!("app.localhost:{}", site.port);
    let proxy_url = proxy.url("");
    let world = World {
        env: &[("HTTP_PROXY", &proxy_url)],
        ..World::at(&site)
    };
    let outcome = world
        .call("read_url", json!({"url": format!("http://{host}/")}))
        .await;
    assert_eq!(
        (outcome.text.as_str(), outcome.asked),
        ("Inside", vec![format!("WebFetch(domain:{host})")])
    );
    assert!(site.requests()[0].contains(&format!("host: {host}")));
    assert_eq!(proxy.requests().len(), 0);
}

#[tokio::test]
async fn only_http_is_fetched() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let url = format!("file://{}", file.path().display());
    let site = Site::start([("/", redirect(&url))]).await;
    read(&site, "/").await.assert_fails_with("scheme is `file`");
    for (url, cause) in [
        (url, "scheme is `file`"),
        ("guide.html".into(), "not an http"),
        (site.url(&"/x".repeat(5000)), "longer"),
    ] {
        World::at(&site)
            .call("read_url", json!({ "url": url }))
            .await
            .assert_fails_with(cause);
    }
}
