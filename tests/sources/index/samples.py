"""The files of wheels to publish, and what a report says about them."""

import random

from tests import builders as b

NOISE = random.Random(0).randbytes(3_000_000)
NEW, OLD = {"x.so": b.library("sm_80 sm_120")}, {"x.so": b.library("sm_70 sm_80")}
LARGE = {"x.so": b.elf({".text": NOISE, ".nv_fatbin": b.fatbin("sm_80 sm_120")})}


def outcomes(document):
    return {
        f"{p['name']} {p['version']}": p["verdicts"][0]["outcome"] for p in document["packages"]
    }
