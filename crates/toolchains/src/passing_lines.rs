//! Shortening a test run's output by the lines that only say that something went well.

/// With fewer such lines, their reader may well want to see which tests ran.
const LEAST_LINES: usize = 12;

/// The output of a test run with a count in place of the lines for passing tests and for progress. `None` if they are few.
pub fn without_passing_lines(output: &str) -> Option<String> {
    let is_dropped = |line: &&str| is_passing_line(line.trim());
    let dropped = output.lines().filter(is_dropped).count();
    if dropped < LEAST_LINES {
        return None;
    }
    let mut text = format!("[{dropped} lines of passing tests and progress are left out.]");
    let mut follows_blank = true;
    for line in output.lines().filter(|line| !is_dropped(line)) {
        let is_blank = line.trim().is_empty();
        if !(is_blank && follows_blank) {
            text.extend(["\n", line]);
        }
        follows_blank = is_blank;
    }
    Some(text)
}

fn is_passing_line(line: &str) -> bool {
    // Go, Jest, then Mocha, Vitest and Node.js.
    let starts = [
        "=== RUN ",
        "=== PAUSE ",
        "=== CONT ",
        "--- PASS: ",
        "PASS ",
        "✓ ",
        "✔ ",
    ];
    starts.iter().any(|start| line.starts_with(start))
        // Rust and unittest.
        || line.starts_with("test") && line.ends_with(" ... ok")
        || line.starts_with('?') && line.ends_with("[no test files]")
        || line.starts_with("Compiling ") && line.contains(" v")
        || is_passing_pytest_line(line)
}

/// `tests/test_a.py ..s.  [ 40%]` or `tests/test_a.py::test_b PASSED  [ 40%]`.
fn is_passing_pytest_line(line: &str) -> bool {
    let Some((results, _)) = line
        .strip_suffix("%]")
        .and_then(|rest| rest.rsplit_once('['))
    else {
        return false;
    };
    match results.split_whitespace().next_back() {
        Some(last) => {
            last == "PASSED" || last.bytes().all(|mark| matches!(mark, b'.' | b's' | b'x'))
        }
        None => false,
    }
}
