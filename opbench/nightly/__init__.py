"""History, alerts, e-mail and the nightly job."""
