use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::symlink,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use ambit_tools::Root;

#[test]
fn swapping_a_folder_for_a_link_never_leads_outside() {
    let scratch = tempfile::tempdir().unwrap();
    let at = |path: &str| scratch.path().join(path);
    for (folder, text) in [("root/real", "inside"), ("outside", "outside")] {
        fs::create_dir_all(at(folder)).unwrap();
        fs::write(at(folder).join("file"), text).unwrap();
    }
    symlink(at("outside"), at("root/link")).unwrap();
    let (root, is_over, mut seen) =
        (Root::open(at("root")).unwrap(), AtomicBool::new(false), BTreeSet::new());

    thread::scope(|scope| {
        scope.spawn(|| {
            for name in
                ["root/real", "root/link"].iter().cycle().take_while(|_| !is_over.load(Ordering::Relaxed))
            {
                fs::rename(at(name), at("root/swapped")).unwrap();
                thread::yield_now();
                fs::rename(at("root/swapped"), at(name)).unwrap();
            }
        });
        let started = Instant::now();
        while started.elapsed() < Duration::from_millis(if seen.len() < 3 { 10_000 } else { 300 }) {
            let read = root.file("swapped/file").map(|file| io::read_to_string(file).unwrap());
            seen.insert(read.unwrap_or_else(|error| error.reason().as_str().into()));
        }
        is_over.store(true, Ordering::Relaxed);
    });
    seen.remove("file_unavailable");
    assert_eq!(Vec::from_iter(seen), ["inside", "outside_root", "unknown_file"]);
}

#[test]
fn a_reader_sees_the_old_file_or_the_new_and_never_a_part() {
    let scratch = tempfile::tempdir().unwrap();
    let (root, versions) = (Root::open(&scratch).unwrap(), [vec![b'a'; 300_000], vec![b'b'; 200_000]]);
    root.write("a/file", &versions[0]).unwrap();
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            versions.iter().cycle().take(40).for_each(|version| root.write("a/file", version).unwrap())
        });
        while !writer.is_finished() {
            assert!(versions.contains(&fs::read(scratch.path().join("a/file")).unwrap()));
        }
    });
    assert_eq!(root.list("a").unwrap().count(), 1);
}
