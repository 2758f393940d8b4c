"""One small set of predictions, and ways to save it."""

from pathlib import Path

from tests.oracles import exact_auc

LABELS = [1, 0, 1, 0, 0, 1, 0, 1, 0, 0]
SCORES = [0.92, 0.75, 0.88, 0.55, 0.48, 0.62, 0.33, 0.41, -0.27, 0.41]
USERS = ["ann", "ann", "bo", "bo", "bo", "Zoë", "Zoë", "di", "di", "ed"]
AUC = exact_auc(LABELS, SCORES)

COLUMNS = ("--label", "label", "--score", "score")
CLEAN = "label,user,score\n" + "".join(
    f"{label},{user},{score}\n" for label, user, score in zip(LABELS, USERS, SCORES, strict=True)
)


def save(content, name="p.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def csv_of(labels, scores, name="p.csv"):
    rows = "".join(f"{label},{score}\n" for label, score in zip(labels, scores, strict=True))
    return save("label,score\n" + rows, name)


def assert_clean(summary):
    assert summary["models"]["score"]["auc"] == AUC
    assert [summary["counts"][n] for n in ("n_pos", "n_neg", "n_omitted")] == [4, 6, 0]
