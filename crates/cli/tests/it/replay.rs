//! Recording, replaying and the demo.
