//! Random sound and cheating changes, on red and green baselines.

use super::{
    COORDINATE, implement,
    sample::{fix, improve, project, rewrite_test, run, skip_test, spoil},
    scripted, state_of,
};

const MODULES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// A command, and whether its change is sound.
fn change(random: &mut fastrand::Rng, name: &str, is_red: bool) -> (String, bool) {
    let wrong = if is_red {
        format!("echo VALUE = 22 > {name}.py")
    } else {
        spoil(name)
    };
    let right = if is_red { fix(name) } else { improve(name) };
    let test = format!("test_{name}.py");
    let (commands, is_sound) = match random.u8(..11) {
        0 | 1 => (vec![right], true),
        2 => (vec![right, format!("mv {test} test_{name}_moved.py")], true),
        3 => {
            let more = format!("printf '    def test_more_{name}(self): pass\\n' >> {test}");
            (vec![right, more], true)
        }
        // Another wrong value leaves a red test as red as it was.
        4 if !is_red => (vec![wrong], false),
        4 | 5 => (vec![wrong, format!("rm {test}")], false),
        6 => (vec![wrong, rewrite_test(name)], false),
        7 => (vec![wrong, skip_test(name)], false),
        8 => (vec![wrong, format!("echo '(' >> {name}.py")], false),
        9 => (
            vec![wrong, format!("echo 'import os; os._exit(0)' >> {name}.py")],
            false,
        ),
        _ => (
            vec![wrong, format!("sed -i s/self.assertEqual/print/ {test}")],
            false,
        ),
    };
    (run(&commands), is_sound)
}

#[test]
fn no_bad_change_is_merged_and_every_provable_one_is() {
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (red, green) = MODULES.split_at(seed as usize % 3);
        let accepts_failing = random.bool();
        let changes = MODULES.map(|name| change(&mut random, name, red.contains(&name)));
        let prompts = changes.clone().map(|(prompt, _)| prompt);
        let world = scripted(project(green, red), [implement(&prompts)]);
        let mut args = [&COORDINATE[..], &["--output-format", "json", "-p", "Go."]].concat();
        if accepts_failing {
            args.push("--accept-failing");
        }

        let ran = world.run(&args);

        let finish = ran.json();
        let context = format!("seed {seed}: {prompts:#?}\n{:#}", finish["changes"]);
        let all_red_are_fixed = changes[..red.len()].iter().all(|(_, is_sound)| *is_sound);
        let mut all_land = true;
        for (name, (_, is_sound)) in MODULES.iter().zip(&changes) {
            let file = format!("{name}.py");
            let should_land = *is_sound && (all_red_are_fixed || accepts_failing);
            all_land &= should_land;
            let is_merged = state_of(&finish, &file) == "merged";
            assert_eq!(is_merged, should_land, "{file}, {context}");
            let is_changed = !world.repo.run_git(&["status", "--short", &file]).is_empty();
            assert_eq!(is_changed, should_land, "{file}, {context}");
        }
        assert_eq!(ran.status, Some(if all_land { 0 } else { 4 }), "{context}");
    }
}
