//! Reads and searches whose results need no second call.

use serde_json::json;

use crate::support::Project;

const CART: &str = "import os\n\nclass Cart:\n    @cached\n    def total(self):\n        tax = 2\n        return tax\n\n\
                    def retry_upload(file):\n    return send(file)\n";

#[tokio::test]
async fn a_definition_is_read_by_its_name_and_a_wrong_name_gets_the_nearest() {
    let project = Project::new(&[("cart.py", CART)]);
    let mut lead = project.local();
    let read = |symbol: &str| json!({ "paths": [{ "path": "cart.py", "symbol": symbol }] });

    assert_eq!(
        lead.text("read_files", read("Cart.total")).await,
        "==> cart.py <==\n    @cached\n    def total(self):\n        tax = 2\n        return tax\n\
         [Lines 4-7 of 10. Continue with offset 8.]\n"
    );
    assert_eq!(
        lead.text("read_files", read("retryUploads")).await,
        "==> cart.py <==\n[No definition of `retryUploads` was found here. Nearest names: retry_upload]\n"
    );
}

#[tokio::test]
async fn an_offset_goes_on_from_a_definition_although_it_is_named_again() {
    let project = Project::new(&[("cart.py", CART)]);
    let part = json!({ "path": "cart.py", "symbol": "Cart", "offset": 7, "limit": 1 });

    let mut lead = project.local();
    let text = lead.text("read_files", json!({ "paths": [part] })).await;

    assert!(
        text.starts_with("==> cart.py <==\n        return tax\n"),
        "{text}"
    );
}

#[tokio::test]
async fn a_long_read_is_exact_and_ends_with_line_numbers() {
    let function = |number: usize| format!("def job{number}():\n{}", "    pass\n".repeat(19));
    let text: String = (0..3).map(function).collect();
    let project = Project::new(&[("jobs.py", &text)]);

    assert_eq!(
        project
            .local()
            .text("read_files", json!({ "paths": ["jobs.py"] }))
            .await,
        format!("==> jobs.py <==\n{text}[Defined at lines: job1:21 job2:41]\n")
    );
}

#[tokio::test]
async fn a_search_shows_a_definition_that_it_hits_and_any_enclosing_function_when_asked() {
    let project = Project::new(&[("cart.py", CART)]);
    let mut lead = project.local();
    let total = "\n==> cart.py <== lines 4-7 of 10\n    @cached\n    def total(self):\n        tax = 2\n        return tax\n";
    let hits = "cart.py\n6:        tax = 2\n7:        return tax\n";

    assert_eq!(
        lead.text("code_search", json!({ "pattern": "tax" })).await,
        hits
    );
    assert_eq!(
        lead.text("code_search", json!({ "pattern": "tax", "flags": "-W" }))
            .await,
        format!("{hits}{total}")
    );
    assert_eq!(
        lead.text("code_search", json!({ "pattern": "def total" }))
            .await,
        format!("cart.py\n5:    def total(self):\n{total}")
    );
}

#[tokio::test]
async fn an_empty_search_offers_the_nearest_names() {
    let project = Project::new(&[("cart.py", CART)]);
    let mut lead = project.local();

    assert_eq!(
        lead.text(
            "code_search",
            json!({ "pattern": r"def\s+\bretry_uplaod\(" })
        )
        .await,
        "No matches.\nNearest names: retry_upload (cart.py:9)\n"
    );
    assert_eq!(
        lead.text("code_search", json!({ "pattern": "zebra" }))
            .await,
        "No matches.\n"
    );
}
