"""`threadhand selftest`: tries, on the real platform and model, what the tests can try only on stand-ins."""
