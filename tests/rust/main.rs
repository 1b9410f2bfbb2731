//! The tests that use only the public API and the command. They are one binary, to link once.

mod builder;
mod command;
mod convert;
mod devices;
mod files;
mod filetests;
mod models;
mod support;
