use std::collections::HashSet;

use consort_mcp::{Server, Wanted};
use serde_json::json;

use crate::world::{World, crowded, eventually, names, server, with_tools};

#[tokio::test]
async fn all_three_pages_are_offered_in_a_fixed_order() {
    let servers = [
        with_tools("z", &["a"]),
        with_tools("s", &["g", "f", "e", "d", "c", "b", "a"]),
    ];
    let offer = World::new().offer(&servers, &[]).await;
    assert_eq!(
        names(&offer),
        [
            "s__a", "s__b", "s__c", "s__d", "s__e", "s__f", "s__g", "z__a"
        ]
    );
    assert_eq!(
        offer.tools[0].spec().input_schema,
        json!({ "type": "object", "properties": {} })
    );
}

#[tokio::test]
async fn tool_names_select_within_the_server_that_they_name() {
    let world = World::new();
    let servers = [
        with_tools("s.1", &["get.a", "get_b", "put"]),
        with_tools("t", &["x"]),
    ];
    for (listed, expected) in [
        (&["read_files", "s.1/put"][..], &["s_1__put", "t__x"][..]),
        (
            &["mcp__s_1__get_a", "s_1__put"],
            &["s_1__get_a", "s_1__put", "t__x"],
        ),
        (&["s.1/get*"], &["s_1__get_a", "s_1__get_b", "t__x"]),
        (
            &["mcp__s_1", "s.1/put", "t2/y"],
            &["s_1__get_a", "s_1__get_b", "s_1__put", "t__x"],
        ),
    ] {
        assert_eq!(
            names(&world.offer(&servers, listed).await),
            expected,
            "{listed:?}"
        );
    }
    let slip = world.offer(&servers, &["s.1/putt"]).await;
    assert_eq!(
        slip.notices,
        ["MCP server `s.1` has no tool `putt`. Did you mean `put`?"]
    );
}

#[tokio::test]
async fn an_agents_own_server_replaces_a_shared_one_of_its_name() {
    let world = World::new();
    let shared = [with_tools("s", &["shared"]), with_tools("t", &["shared"])];
    let named = [
        with_tools("s", &["own"]),
        Server::new("t", json!({ "command": "x", "disabled": true })).unwrap(),
    ];
    let offer = world
        .hub
        .tools_for(Wanted {
            named: &named,
            shared: &shared,
            tool_names: &[],
        })
        .await;
    assert_eq!(
        (
            names(&offer),
            offer.notices.len(),
            world.logged("pid").len()
        ),
        (vec!["s__own"], 0, 1)
    );
}

#[tokio::test]
async fn awkward_names_become_distinct_ones_that_every_provider_takes() {
    let long = "x".repeat(80);
    let tools = [
        "a.b",
        "a/b",
        "a_b",
        "чай",
        "сок",
        &format!("{long}1"),
        &format!("{long}2"),
    ];
    let offer = World::new()
        .offer(&[with_tools("1password", &tools)], &[])
        .await;
    assert_eq!(
        names(&offer).into_iter().collect::<HashSet<_>>().len(),
        tools.len()
    );
    for name in names(&offer) {
        let is_plain = name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        assert!(is_plain, "{name}");
        assert!(name.len() <= 64, "{name}");
        assert!(name.starts_with("_1password__"), "{name}");
    }
}

#[tokio::test]
async fn many_tools_come_on_demand_under_words_that_a_late_server_does_not_change() {
    let world = World::waiting(|waits| waits.shared = Default::default());
    let named = [crowded("big")];
    let shared = [server("late", &["gate=open"])];
    let wanted = Wanted {
        named: &named,
        shared: &shared,
        tool_names: &[],
    };
    let before = world.hub.tools_for(wanted).await;
    assert_eq!(
        before.on_demand.as_deref(),
        Some("these MCP servers: big, late")
    );
    std::fs::write(world.folder.path().join("open"), "").unwrap();
    assert!(world.hub.status(&shared).await[0].tools.is_ok());
    let after = world.hub.tools_for(wanted).await;
    assert!(after.tools.len() > before.tools.len());
    assert_eq!(after.on_demand, before.on_demand);
    assert_eq!(
        names(&world.offer(&named, &["big/drop"]).await),
        ["big__drop"]
    );
}

#[tokio::test]
async fn a_few_tools_with_large_specs_come_on_demand_as_well() {
    let tools: Vec<String> = (0..10)
        .map(|number| format!("{number}{}", "x".repeat(3500)))
        .collect();
    let offer = World::new().offer(&[with_tools("s", &tools)], &[]).await;
    assert_eq!(offer.on_demand.as_deref(), Some("these MCP servers: s"));
}

#[tokio::test]
async fn a_changed_list_shows_in_a_later_offer() {
    let world = World::new();
    let servers = [server("s", &[])];
    world.call(&servers[0], "grow", json!({})).await.unwrap();
    eventually("the new tool", async || {
        names(&world.offer(&servers, &[]).await).contains(&"s__grown")
    })
    .await;
}

#[tokio::test]
async fn a_cursor_that_never_changes_ends_the_list_and_loses_no_tool() {
    let world = World::new();
    let stuck = server("s", &["cursor=3", r#"tools=["a", "b", "c", "d"]"#]);

    let offer = world.offer(&[stuck], &[]).await;

    assert_eq!(names(&offer), ["s__a", "s__b", "s__c", "s__d"]);
    assert_eq!(world.logged("list").len(), 2);
}

#[tokio::test]
async fn a_servers_instructions_go_with_the_first_of_its_tools_that_an_agent_gets() {
    let servers = [server("s", &["instructions=Warm the pot."])];

    let offer = World::new().offer(&servers, &["s/echo", "s/grow"]).await;

    assert!(offer.tools[0].spec().description.ends_with("Warm the pot."));
    assert_eq!(offer.tools[1].spec().description, "The grow tool.");
}
