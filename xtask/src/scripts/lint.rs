//! The linters of the workloads in Ruby, PHP and Perl.

use anyhow::Result;

use crate::shell::{Run, command, source_files};

pub fn all() -> Result<()> {
    let rubocop = ["--format=quiet", "--cache=false", "--config=tests/workloads/ruby/.rubocop.yml"];
    command("rubocop").args(rubocop).args(source_files(&["*.rb"])?).run()?;
    // A workload is one file, which both declares its classes and runs.
    let one_file = "--exclude=PSR1.Files.SideEffects,PSR1.Classes.ClassDeclaration";
    command("phpcs").args(["--standard=PSR12", one_file]).args(source_files(&["*.php"])?).run()?;
    command("perlcritic").args(["--quiet", "--noprofile"]).args(source_files(&["*.pl"])?).run()
}
