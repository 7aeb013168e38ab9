//! Reads split DWARF: the binary holds skeleton units, and `.dwo` files or a `.dwp` file hold the
//! rest.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::budget::Result;
use super::sections::{SectionSet, Sections};
use super::units::{Unit, Units};
use crate::binaries::Mapped;

/// Opens the `.dwo` file that a unit names.
pub type OpenSplit<'a> = &'a dyn Fn(&Path) -> Option<Arc<Mapped>>;

pub struct SplitFiles<'a> {
    pub package: Option<&'a Sections>,
    pub open: OpenSplit<'a>,
}

impl SplitFiles<'_> {
    /// Calls `read` with the unit that a skeleton stands for, or with any other unit itself.
    pub fn with_full_unit<T>(
        &self,
        unit: &Unit<'_, '_>,
        read: impl FnOnce(&Unit<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        let Some(id) = unit.inner.dwo_id else { return read(unit) };
        let (parent, budget) = (unit.units.dwarf(), unit.units.budget);
        let packaged =
            self.package.and_then(|file| file.package().ok()?.find_cu(id, parent).ok()?);
        let own_file;
        let dwarf = match packaged {
            Some(dwarf) => dwarf,
            None => {
                let Some(file) = split_path(unit).and_then(|path| (self.open)(&path)) else {
                    return read(unit);
                };
                own_file = Sections::decompressed(&file, SectionSet::Split, budget)?;
                let mut dwarf = own_file.dwarf();
                dwarf.make_dwo(parent);
                dwarf
            }
        };
        let units = Units::new(dwarf, budget);
        for &offset in units.offsets()? {
            let mut full = units.open(offset)?;
            if full.inner.dwo_id == Some(id) {
                full.inner.copy_relocated_attributes(&unit.inner);
                return read(&full);
            }
        }
        read(unit)
    }
}

fn split_path(skeleton: &Unit<'_, '_>) -> Option<PathBuf> {
    let name = skeleton.string(skeleton.inner.dwo_name().ok()??).ok()?;
    let directory = skeleton.inner.comp_dir.map(|dir| dir.to_string_lossy()).unwrap_or_default();
    Some(Path::new(&*directory).join(name))
}
