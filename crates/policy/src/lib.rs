//! Rules, and the verdict that they give.
