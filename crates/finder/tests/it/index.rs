//! Keeping the index current, private and whole.

use std::{
    fs,
    os::unix::fs::{MetadataExt, symlink},
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use consort_files::Project;
use consort_finder::{CodeQuery, Error, Finder, Query, Settings};

use crate::{SHOP, World, nothing, paths};

#[test]
fn a_refresh_indexes_only_what_changed() {
    let world = World::indexed(&SHOP);
    assert_eq!(world.refresh().changed, 0);
    world.write("src/net/upload.rs", "pub fn pause_stream() {}\n");
    world.write("src/tax.go", "func RoundCents() {}\n");
    world.write(SHOP[0].0, SHOP[0].1);
    fs::remove_file(world.path("src/mail.py")).unwrap();
    let refreshed = world.refresh();
    assert_eq!((refreshed.files, refreshed.changed), (7, 2));
    assert_eq!(world.find("pause"), ["src/net/upload.rs"]);
    assert_eq!(world.find("cents"), ["src/tax.go"]);
    assert!(world.find("retry receipt").is_empty());
}

#[test]
fn many_updates_rank_like_a_fresh_index_and_leave_few_files() {
    let mut random = fastrand::Rng::with_seed(6);
    let vocabulary = ["alpha", "bravo", "delta", "gamma", "kappa", "sigma"];
    let world = World::new(&[]);
    for _ in 0..80 {
        let name = format!("m{}.py", random.u8(..40));
        let words: Vec<_> = (0..random.usize(1..9))
            .map(|_| random.choice(vocabulary).unwrap())
            .collect();
        world.write(&name, format!("def {}(): pass\n", words.join("_")));
        if random.u8(..5) == 0 {
            fs::remove_file(world.path(&name)).unwrap();
        }
        world.refresh();
    }
    assert!(world.cache_files().len() <= 8, "{:?}", world.cache_files());
    let ranking = || {
        world
            .finder
            .search(&Query::new("alpha bravo sigma", 40), &nothing)
            .unwrap()
    };
    let updated = ranking();
    fs::remove_dir_all(world.folder.path().join("cache")).unwrap();
    world.refresh();
    assert!(updated.len() > 10);
    assert_eq!(updated, ranking());
}

#[test]
fn any_damaged_file_is_rebuilt() {
    let damages: [fn(&mut Vec<u8>); 3] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes[9] ^= 0xFF,
    ];
    let world = World::new(&SHOP);
    world.commit("Open the shop");
    world.refresh();
    let expected = world
        .finder
        .search(&Query::new("shop discount", 10), &nothing)
        .unwrap();
    for damage in damages {
        for kind in ["manifest", "history", "part-"] {
            let is_kind = |file: &&std::path::PathBuf| {
                file.file_name()
                    .unwrap()
                    .to_str()
                    .unwrap()
                    .starts_with(kind)
            };
            let files = world.cache_files();
            let file = files.iter().find(is_kind).unwrap();
            let mut bytes = fs::read(file).unwrap();
            damage(&mut bytes);
            fs::write(file, bytes).unwrap();
            assert_eq!(world.offer("apply_discount").is_empty(), kind != "history");
            world.refresh();
            assert_eq!(
                world
                    .finder
                    .search(&Query::new("shop discount", 10), &nothing)
                    .unwrap(),
                expected
            );
        }
    }
}

#[test]
fn an_interrupted_refresh_carries_on() {
    let world = World::new(&SHOP);
    for number in 0..300 {
        world.write(&format!("many/n{number}.txt"), "filler");
    }
    let stop = AtomicBool::new(false);
    let cut = world
        .finder
        .refresh(&nothing, &|| stop.load(Ordering::Relaxed), &|_| {
            stop.store(true, Ordering::Relaxed);
        });
    assert!(matches!(cut, Err(Error::Cancelled)));
    assert!(matches!(
        world.finder.search(&Query::new("cart", 1), &nothing),
        Err(Error::NotIndexed)
    ));
    let leftover = world.cache_files()[0].with_file_name("part-unfinished");
    fs::write(&leftover, "half").unwrap();
    assert_eq!(world.refresh().changed, 307 - 128);
    assert_eq!(world.find("receipt"), ["src/mail.py"]);
    assert!(!leftover.exists());
}

#[test]
fn simultaneous_refreshes_index_each_file_once() {
    let world = World::new(&SHOP);
    let changed: usize = std::thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(|| world.refresh().changed))
            .map(|thread| thread.join().unwrap())
            .iter()
            .sum()
    });
    assert_eq!(changed, SHOP.len());
}

#[test]
fn a_worktree_starts_from_the_main_index_and_then_differs() {
    let world = World::new(&SHOP);
    world.commit("Open the shop");
    world.refresh();
    let add = |name: &str| {
        world.git(&["worktree", "add", "--quiet", &format!("../{name}")]);
        world
            .finder
            .for_project(Project::open(world.folder.path().join(name)).unwrap())
    };
    let other = add("other");
    assert_eq!(
        other
            .suggest(&CodeQuery::new("send_receipt", 5000), &nothing)
            .files,
        ["src/mail.py"]
    );
    fs::write(
        world.folder.path().join("other/src/mail.py"),
        "def post_letter(): pass\n",
    )
    .unwrap();
    assert_eq!(
        other.refresh(&nothing, &|| false, &|_| {}).unwrap().changed,
        1
    );
    assert_eq!(
        paths(other.search(&Query::new("letter", 5), &nothing).unwrap()),
        ["src/mail.py"]
    );
    assert!(world.find("letter").is_empty());

    fs::remove_dir_all(world.folder.path().join("other")).unwrap();
    add("third").refresh(&nothing, &|| false, &|_| {}).unwrap();
    assert_eq!(
        world
            .cache_files()
            .iter()
            .filter(|file| file.ends_with("manifest"))
            .count(),
        2
    );
}

#[test]
fn the_index_is_private_and_holds_no_text() {
    let world = World::new(&[
        ("app.py", "password = 'swordfish'\n"),
        ("vault/key.pem", "trombone"),
        ("a.log", "trombone"),
    ]);
    world.write(".gitignore", "*.log\n");
    world
        .finder
        .refresh(&|path| path.ends_with("vault"), &|| false, &|_| {})
        .unwrap();
    assert!(world.find("trombone key.pem").is_empty());
    assert_eq!(world.find("swordfish"), ["app.py"]);
    for file in world.cache_files() {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert!(!text.contains("swordfish"));
        assert!(!text.contains("vault"));
        assert!(
            file.ancestors()
                .take(4)
                .all(|path| path.metadata().unwrap().mode() & 0o077 == 0)
        );
    }
}

#[test]
fn a_stale_index_shows_nothing_that_is_now_gone_hidden_ignored_or_a_link() {
    let names = [
        "kept/a.py",
        "gone/a.py",
        "hidden/a.py",
        "ignored/a.py",
        "linked/a.py",
    ];
    let world = World::indexed(&names.map(|name| (name, "def open_gate(): pass\n")));
    fs::remove_file(world.path("gone/a.py")).unwrap();
    world.write(".consortignore", "ignored/\n");
    fs::remove_dir_all(world.path("linked")).unwrap();
    symlink("hidden", world.path("linked")).unwrap();
    let query = Query::new("open_gate", 10);
    let hidden = |path: &Path| path.ends_with("hidden");
    assert_eq!(
        paths(world.finder.search(&query, &hidden).unwrap()),
        ["kept/a.py"]
    );
    assert_eq!(
        world
            .finder
            .suggest(&CodeQuery::new(query.text, 5000), &hidden)
            .files,
        ["kept/a.py"]
    );
}

#[test]
fn a_first_request_builds_nothing() {
    let world = World::new(&SHOP);
    assert!(world.offer("apply_discount").is_empty());
    assert!(!world.folder.path().join("cache").exists());
}

#[test]
fn huge_minified_and_binary_files_are_found_by_name_and_read_in_part() {
    let world = World::new(&[]);
    world.write(
        "huge.py",
        format!("opening = 1\n{}closing = 1\n", "# filler\n".repeat(100_000)),
    );
    world.write("bundle.js", format!("{}closing()", "var a=1;".repeat(5000)));
    world.write("logo.png", b"\x89PNG\0\0closing");
    world.refresh();
    assert!(world.find("closing").is_empty());
    assert_eq!(
        [
            world.find("opening"),
            world.find("bundle"),
            world.find("logo")
        ]
        .concat(),
        ["huge.py", "bundle.js", "logo.png"]
    );
}

#[test]
fn dot_folders_count_only_in_a_repository() {
    let world = World::indexed(&[
        (".config/tool.py", "trombone = 1\n"),
        ("node_modules/x/a.js", "trombone"),
    ]);
    assert!(world.find("trombone").is_empty());
    world.commit("Start");
    world.refresh();
    assert_eq!(world.find("trombone"), [".config/tool.py"]);
}

#[test]
fn a_cache_inside_the_project_is_not_indexed_and_an_unusable_one_is_named() {
    let world = World::new(&SHOP);
    let refresh = |cache: &str| {
        let settings = Settings {
            project: world.project.clone(),
            cache_dir: world.path(cache),
            git_environment: vec![],
        };
        Finder::new(settings).refresh(&nothing, &|| false, &|_| {})
    };
    assert_eq!(
        [
            refresh("cache").unwrap().files,
            refresh("cache").unwrap().files
        ],
        [SHOP.len(); 2]
    );
    assert!(
        refresh("README.md/cache")
            .unwrap_err()
            .to_string()
            .contains("README.md/cache`: Not a directory")
    );
}
