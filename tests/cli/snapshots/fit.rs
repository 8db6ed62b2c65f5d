//! `minvram fit`.

use super::Transcript;

#[test]
fn answers() {
    let mut transcript = Transcript::new();
    let fit = "fit --out out --cap 4GiB --jobs 1 --repeats 1";
    let program = "sh -c 'workload context alloc:$((100 + {batch} * {n})) launch'";
    transcript
        .run(&format!("{fit} --param batch=37 --param n=1..512 --verify -- {program}"))
        .file("out/fit.csv")
        .run(&format!("{fit} --param batch=1,8,4000 --param n=1..512 -- {program}"))
        .run_again("plan out --gpus 2GiB,4GiB,l4")
        .assert("fit");
}
