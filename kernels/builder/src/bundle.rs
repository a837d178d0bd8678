//! A module's place in the committed bundle, and whether it is up to date there.

use std::fs;
use std::path::PathBuf;

use crate::pack::families;
use crate::{Hash, Module, Pack, Target};

impl Module {
    /// The module's folder in the bundle.
    pub fn folder(&self) -> PathBuf {
        self.tree.bundle().join(&self.name)
    }

    /// What `sources.hash` holds when the bundle was made from these sources with today's flags.
    pub fn stamp(&self) -> String {
        let with = |hash: Hash, target: &Target| {
            target.flags().iter().fold(hash.and(target.family()), Hash::and)
        };
        Target::all().iter().fold(self.hash, with).to_string()
    }

    /// Where the bundle keeps each family's images.
    pub fn bundled(&self) -> Vec<Pack> {
        let pack = |targets: Vec<Target>| Pack {
            module: self.name.clone(),
            path: self.folder().join(format!("{}.lzma", targets[0].family())),
            targets,
        };
        families(&Target::all()).into_iter().map(pack).collect()
    }

    /// Whether the bundle holds every image of exactly these sources.
    pub fn is_fresh(&self) -> bool {
        let stamp = fs::read_to_string(self.folder().join("sources.hash")).unwrap_or_default();
        stamp.trim() == self.stamp() && self.bundled().iter().all(|pack| pack.path.is_file())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::{Result, Tree};

    #[test]
    fn only_an_edit_of_what_a_module_includes_makes_it_stale() -> Result<()> {
        let root = std::env::temp_dir().join(format!("wccl-builder-{}", std::process::id()));
        let write = |path: &Path, text: &str| {
            let path = root.join(path);
            fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, text))
        };
        write("src/a.hip".as_ref(), "#include \"near.h\"\n")?;
        write("src/near.h".as_ref(), "#  include <wccl/far.h>\n")?;
        write("include/wccl/far.h".as_ref(), "one\n")?;
        let module = || Tree::new(&root).modules().map(|mut modules| modules.remove(0));
        assert!(!module()?.is_fresh());

        write(&module()?.folder().join("sources.hash"), &module()?.stamp())?;
        assert!(!module()?.is_fresh(), "the images are missing");
        module()?.bundled().iter().try_for_each(|pack| write(&pack.path, ""))?;
        write("include/wccl/unused.h".as_ref(), "two\n")?;
        write("include/wccl/far.h".as_ref(), "one\r\n")?;
        assert!(module()?.is_fresh());

        write("include/wccl/far.h".as_ref(), "two\n")?;
        assert!(!module()?.is_fresh());
        Ok(fs::remove_dir_all(&root)?)
    }
}
