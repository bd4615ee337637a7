//! The tasks on a GPU: the kernels, their PTX, and their launches.

pub mod launch;
pub mod leaf_launch;
pub mod ptx;
