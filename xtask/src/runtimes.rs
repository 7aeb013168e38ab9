//! Installs the language runtimes that the tests record.

use anyhow::Result;

use crate::{packages, python, scripts};

pub const JAVA: &str = "/usr/lib/jvm/default-java/bin/java";
pub const JAVAC: &str = "/usr/lib/jvm/default-java/bin/javac";
const JAVAS: [u8; 5] = [8, 11, 17, 21, 25];
const NODES: [u8; 6] = [18, 20, 22, 24, 25, 26];

/// Returns the variables that tell the tests of them. Without `all`, all but Python are the machine's.
pub fn install_for_tests(all: bool) -> Result<Vec<(&'static str, String)>> {
    let mut variables = python::install_for_tests(all)?;
    variables.extend(scripts::install_for_tests(all)?);
    for (variable, own, program, package, versions) in [
        ("PROFILER_JAVAS", JAVA, "java", "openjdk", &JAVAS[..]),
        ("PROFILER_NODES", "node", "node", "nodejs", &NODES),
    ] {
        let mut paths = vec![own.to_owned()];
        for version in versions.iter().filter(|_| all) {
            let folder = format!("{program}s/{version}");
            let prefix = packages::install_conda(&folder, &format!("{package}={version}"))?;
            paths.push(prefix.join("bin").join(program).display().to_string());
        }
        variables.push((variable, paths.join(":")));
    }
    Ok(variables)
}

pub fn print_variables(all: bool) -> Result<()> {
    for (name, value) in install_for_tests(all)? {
        println!("{name}={value}");
    }
    Ok(())
}
