//! The pipeline from call to permit.
