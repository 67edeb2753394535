/// The paths that an instruction file imports by `@path`, as written. Code blocks and spans import nothing.
pub fn imports(text: &str) -> Vec<&str> {
    let mut in_block = false;
    let prose = text.lines().filter(|line| {
        let is_fence = ["```", "~~~"]
            .iter()
            .any(|fence| line.trim_start().starts_with(fence));
        in_block ^= is_fence;
        !in_block && !is_fence
    });
    let words = prose
        .flat_map(|line| line.split('`').step_by(2))
        .flat_map(str::split_whitespace);
    let paths = words.filter_map(|word| word.trim_start_matches('(').strip_prefix('@'));
    paths
        .map(|path| path.trim_end_matches(['.', ',', ';', ':', ')']))
        .filter(|path| !path.is_empty())
        .collect()
}
