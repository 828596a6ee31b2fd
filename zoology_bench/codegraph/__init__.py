"""Python source as data: which code a run reaches, and which imported modules are out of date."""
