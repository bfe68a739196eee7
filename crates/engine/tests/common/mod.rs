//! What the suites and the benchmark share. The fuzz targets use single files of it.

// Each of them uses only a part.
#![allow(dead_code)]

pub mod grammar;
pub mod harness;
pub mod operator;
pub mod request;
