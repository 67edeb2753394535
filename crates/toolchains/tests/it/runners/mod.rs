//! Runners that have to be installed. `.ci/run` does that, and runs these tests.

mod ctest;
mod django;
mod go;
mod javascript;
mod meson;
mod pytest;
