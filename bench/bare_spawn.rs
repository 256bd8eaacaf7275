//! The limit for any job runner: threads that do nothing but `posix_spawn` and wait.
//!
//! usage: bare_spawn COUNT THREADS

#![allow(clippy::restriction, reason = "a benchmark may panic")]

fn main() {
    let numbers: Vec<usize> = std::env::args().skip(1).map(|text| text.parse().expect("a number")).collect();
    let [count, threads] = numbers[..] else { panic!("usage: bare_spawn COUNT THREADS") };
    let spawn = || assert!(std::process::Command::new("/bin/true").status().is_ok_and(|status| status.success()));
    std::thread::scope(|scope| {
        (0..threads).for_each(|_| _ = scope.spawn(|| (0..count / threads).for_each(|_| spawn())))
    });
}
