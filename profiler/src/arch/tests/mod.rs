//! The decoders for other CPUs, run on this one against LLVM's assembler.

#![allow(dead_code, reason = "the rest of each CPU's module is not built")]

mod on_aarch64;
mod on_powerpc64;

#[path = "../aarch64"]
mod aarch64 {
    mod encoding;
    pub mod instructions;
    pub mod jumps;
    pub mod plt;
}

#[path = "../powerpc64"]
mod powerpc64 {
    mod encoding;
    pub mod instructions;
    pub mod jumps;
    pub mod numbers;
    pub mod plt;
}

use std::process::Command;

use object::{Object, ObjectSection};

/// Where the tests take their code to be loaded.
const BASE: u64 = 0x10_0000;

/// `cpu` is LLVM's flags for it.
fn assemble(cpu: [&str; 2], source: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, source.replace(';', "\n") + "\n").unwrap();
    let output =
        Command::new("llvm-mc").args(cpu).arg("--filetype=obj").arg(file.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let object = object::File::parse(&*output.stdout).unwrap();
    object.section_by_name(".text").unwrap().data().unwrap().to_vec()
}

#[test]
fn no_bytes_make_a_decoder_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    for address in [0, BASE, u64::MAX - 9].repeat(3000) {
        let code = Vec::from_iter((0..random.usize(..40)).map(|_| random.u8(..)));
        let offset = random.u64(..48);
        macro_rules! run {
            ($cpu:ident) => {
                let bytes: usize =
                    $cpu::instructions::decode(&code, address).map(|it| it.length as usize).sum();
                assert!(bytes <= code.len());
                $cpu::jumps::call_targets(&code, address).for_each(drop);
                $cpu::jumps::final_jump_target(&code, address);
                $cpu::plt::stub_at(&code, address, offset);
            };
        }
        run!(aarch64);
        run!(powerpc64);
    }
}
