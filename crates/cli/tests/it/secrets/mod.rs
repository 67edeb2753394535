//! Secrets reach no model, journal, trace or recording, and hiding them does no harm.

mod places;
