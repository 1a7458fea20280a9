# SPDX-License-Identifier: GPL-2.0
"""The rules of the model, by the kind of step. A public method is the verb of a step.

objects   the script's objects, and what the other rules share
queues    making, polling and arming queues
requests  work requests
opening   listeners, and making connections
ending    slow peers, and ending connections
"""
