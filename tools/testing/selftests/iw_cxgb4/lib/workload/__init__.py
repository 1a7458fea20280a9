# SPDX-License-Identifier: GPL-2.0
"""Seeded workloads, which run on both drivers. Documentation/workloads.rst describes them.

These need no device:

script       the text of a script: its steps and work requests
state        the objects that a script has made
model        which step is legal next, and what it does to that state
rules        the parts of the model
generate     a script from a seed
record       what was observed while a script ran
allowances   the differences that Documentation/differences.rst allows, and the comparison
shrink       a shorter script that still fails

These run a script:

consumers    the steps that call verbs
connections  the steps that make and end connections
peer         the peer on the wire
endpoints    waiting for the driver to get so far with a connection
play         one script, in a process of its own
batch        many scripts on each driver, beside a bystander
"""
