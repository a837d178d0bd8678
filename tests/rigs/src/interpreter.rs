//! What the interpreter of AMD machine code is told.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use wccl_kernel_builder::{Result, tool};

use crate::compile::Compiler;

pub(crate) const LIBRARY: &str = "WCCL_RIG_INTERPRETER";

#[derive(Clone, Debug)]
pub(crate) struct Interpreter {
    pub target: String,
    /// Whether HIP loads another chip's code, in whose place the target's is run.
    pub disguised: bool,
    pub settings: Vec<(&'static str, OsString)>,
}

impl Interpreter {
    pub fn environment(
        &self,
        compiler: &Compiler,
        sources: Option<&[PathBuf]>,
    ) -> Result<Vec<(String, OsString)>> {
        let mut variables = vec![
            (LIBRARY, compiler.interpreter()?.into()),
            ("WCCL_RIG_OBJDUMP", tool("llvm-objdump-22")?.get_program().to_owned()),
            ("WCCL_RIG_LISTINGS", compiler.listings()?.into()),
        ];
        if self.disguised || sources.is_some() {
            let objects = compiler.code_objects(sources, &self.target)?;
            variables.push(("WCCL_RIG_CODE", env::join_paths(objects)?));
        }
        variables.extend(self.settings.iter().cloned());
        Ok(variables.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}
