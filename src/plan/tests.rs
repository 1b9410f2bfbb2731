//! Tests of plans and their checker.
