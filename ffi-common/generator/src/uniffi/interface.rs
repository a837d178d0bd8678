//! What a library exports, read from its `UNIFFI_META_*` symbols.

use anyhow::{Context, Result, bail, ensure};
use object::{Object, ObjectSection, ObjectSymbol, read::archive::ArchiveFile};
use uniffi_meta::{
    EnumMetadata, FnMetadata, Metadata, MethodMetadata, ObjectMetadata, RecordMetadata,
};

#[derive(Default)]
pub struct Interface {
    pub crate_name: String,
    pub enums: Vec<EnumMetadata>,
    pub records: Vec<RecordMetadata>,
    pub objects: Vec<ObjectMetadata>,
    pub functions: Vec<FnMetadata>,
    pub methods: Vec<MethodMetadata>,
}

impl Interface {
    pub fn read(archive: &[u8]) -> Result<Self> {
        let mut items = Vec::new();
        for member in ArchiveFile::parse(archive)?.members() {
            if let Ok(file) = object::File::parse(member?.data(archive)?) {
                collect(&file, &mut items)?;
            }
        }
        // The order of symbols depends on the compiler, and the output must not.
        items.sort();
        let mut interface = Self::default();
        for item in items {
            match item {
                Metadata::Namespace(namespace) => interface.crate_name = namespace.crate_name,
                Metadata::Enum(item) => interface.enums.push(item),
                Metadata::Record(item) => interface.records.push(item),
                Metadata::Object(item) if item.imp.has_struct() => interface.objects.push(item),
                Metadata::Func(item) if !item.is_async => interface.functions.push(item),
                Metadata::Method(item) if !item.is_async => interface.methods.push(item),
                other => bail!("the Go backend does not support {other:?}"),
            }
        }
        ensure!(!interface.crate_name.is_empty(), "there is no uniffi metadata");
        Ok(interface)
    }
}

fn collect(file: &object::File, items: &mut Vec<Metadata>) -> Result<()> {
    for symbol in file.symbols() {
        let (Ok(name), Some(section)) = (symbol.name(), symbol.section_index()) else { continue };
        if name.starts_with("UNIFFI_META_") {
            let bytes =
                file.section_by_index(section)?.data_range(symbol.address(), symbol.size())?;
            items.push(Metadata::read(bytes.with_context(|| format!("{name} has no data"))?)?);
        }
    }
    Ok(())
}
