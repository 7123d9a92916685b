"""Prints an agent-like workload for hunch bench, as JSON Lines: a few fixed instructions, each run on many subjects.

    python3 scripts/agent_prompts.py > agent.jsonl

No prompt comes twice. They were written for Hunch by a model, before any was measured, and are not a real agent's.
"""

import json

STEPS = [
    "You are the planning step of a coding agent. List the steps to add a REST endpoint that returns a {0} by its {1}.",
    "You are the coding step of a coding agent. Write a Python function that loads a {0} from SQLite by its {1}, and "
    "raises an error if there is none.",
    "You are the testing step of a coding agent. Write a unittest case for the function get_{0}_by_{1}.",
    "You are the review step of a coding agent. Write a commit message for a change that checks the {1} of a {0}.",
]
SUBJECTS = [
    ("customer", "email"),
    ("book", "isbn"),
    ("invoice", "number"),
    ("product", "sku"),
    ("ticket", "reference"),
    ("vehicle", "plate"),
    ("student", "name"),
    ("parcel", "barcode"),
    ("room", "label"),
    ("device", "serial"),
    ("recipe", "title"),
    ("flight", "code"),
]

for subject in SUBJECTS:
    for step in STEPS:
        print(json.dumps({"prompt": step.format(*subject)}))
