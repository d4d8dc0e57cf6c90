"""Each trainer's way of writing one and the same log."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

import ctrl_momentum as cm

STEPS = np.arange(10, 410, 10)
LOSSES = (0.3 + 2 * 0.9 ** np.arange(40)).round(4)
ROWS = list(zip(STEPS.tolist(), LOSSES.tolist(), strict=True))
HISTORY = [{"loss": loss, "grad_norm": 1.0, "epoch": step / 200, "step": step} for step, loss in ROWS]
HISTORY = [*HISTORY[:20], {"eval_loss": 9.0, "step": 200}, *HISTORY[20:], {"train_loss": 0.8, "step": 400}]


def table(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


def lines(pattern):
    return "".join(pattern.format(step=step, loss=loss) + "\n" for step, loss in ROWS)


LOGS = {
    "steps.csv": table(steps=STEPS, loss=LOSSES),
    "lightning.csv": table(
        **{"trainer/global_step": STEPS, "loss_step": LOSSES, "loss_epoch": np.where(STEPS % 100, np.nan, 1)}
    ),
    "wandb.csv": table(**{"_step": range(40), "train/loss": LOSSES, "train/global_step": STEPS, "eval/loss": 9}),
    "wandb-chart.csv": table(**{"Step": STEPS, "val-7 - loss__MIN": 0, "val-7 - loss": LOSSES, "val-7 - loss__MAX": 9}),
    "slash.csv": table(**{"iter": STEPS, "Loss/val": 9, "Loss/train": LOSSES, "loss_scale": 4096}),
    "parts.csv": table(globalStep=STEPS, kl_loss=1, total_loss=LOSSES, recon_loss=2),
    "history.csv": pd.DataFrame(HISTORY).to_csv(),
    "mlflow.csv": "key,value,step\n" + lines("val_loss,9,{step}\nloss,{loss},{step}"),
    "phases.csv": "step,phase,loss\n" + lines("{step},train,{loss}\n{step},val,9"),
    "per-epoch.csv": table(epoch=np.arange(40) // 10, batch=(STEPS - 10) % 100 + 10, loss=LOSSES),
    "newest-first.csv": table(step=STEPS[::-1], loss=LOSSES[::-1]),
    "german.csv": "Lauf 3\n\n" + table(step=STEPS, loss=LOSSES).replace(",", ";").replace(".", ","),
    "trainer_state.json": json.dumps({"best_metric": None, "global_step": 400, "log_history": HISTORY}, indent=2),
    "keras.json": json.dumps({"history": {"step": STEPS.tolist(), "loss": LOSSES.tolist(), "val_loss": [9] * 40}}),
    "tensorboard.json": json.dumps([[1.7e9 + step, step, loss] for step, loss in ROWS]),
    "metrics.jsonl": "".join(json.dumps(record) + "\n" for record in HISTORY) + '{"loss": 0.',
    "nested.jsonl": "".join(json.dumps({"step": step, "train": {"loss": loss}}) + "\n" for step, loss in ROWS),
    "nanogpt.log": "loss_scale = 1024\nstep 0: train loss 9, val loss 9\n"
    + lines("iter {step}: loss {loss}, time 3.1ms"),
    "colons.txt": lines("step:{step}/400 train_loss:{loss} train_time:31ms\nstep:{step}/400 val_loss:9"),
    "logging.log": lines("2024-05-01 10:11:12,345 INFO \x1b[32mEpoch [1/3], Step [{step}/400], Loss: {loss}\x1b[0m"),
    "equals.out": lines("global_step={step} lr=1e-3 loss=tensor({loss}, grad_fn=<NllLossBackward0>)"),
    "dicts.out": lines("{{'loss': {loss}, 'learning_rate': 5e-05, 'step': {step}}}"),
    "mnist.out": lines("Train step {step}\tLoss: {loss}\nTest set: Average loss: 9, Accuracy: 98/100"),
    "megatron.out": lines(" iteration {step:>6}/ 400 | lm loss: {loss:E} | loss scale: 4096.0 |"),
    "timm.out": lines("Train: step {step} Loss: {loss} (9)\nTest: [ 0/48] Time: 0.1 Loss: 9"),
    "blocks.out": lines("Step {step} Training\nloss: {loss}\nStep {step} Validation\nloss: 9"),
    "build-nanogpt.txt": lines("{step} val 9\n{step} train {loss}"),
    "llmc.log": lines("s:{step} trl:{loss} lr:0.1"),
    "commas.log": lines("step {step} loss {loss}").replace(".", ","),
}
HABITS = {
    "as written": lambda text: text.encode(),
    "by Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "with empty lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
}


@pytest.mark.parametrize("name", LOGS)
def test_each_log_gives_its_training_loss_and_steps_however_it_is_saved(tmp_path, name):
    files = {tmp_path / f"{habit} {name}": save(LOGS[name]) for habit, save in HABITS.items()}
    for file, content in {**files, tmp_path / f"{name}.gz": gzip.compress(LOGS[name].encode())}.items():
        file.write_bytes(content)
        log = cm.read_log(file)
        assert (log.steps.tolist(), log.values.tolist()) == (STEPS.tolist(), pytest.approx(LOSSES))
        assert "Read the loss from column" in " ".join(log.notes)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "step,loss\n0,2\n1,\n2,1\n3,nan\n4,-nan\n5,NaN\n"),
        ("a.csv", "step,loss\n0,2\n1,\n2,1\n3,inf\n4,Infinity\n"),
        ("a.log", "step 0 loss 2\nstep 2 loss 1\nstep 3 loss nan\n"),
        ("a.log", "step 0 loss: 2\nstep 2 loss: 1\nLoss is nan, stopping training\n"),
        ("a.jsonl", '{"step":0,"loss":2}\n{"step":1,"loss":null}\n{"step":2,"loss":1}\n{"step":3,"loss":NaN}\n'),
        ("a.csv", "step,loss,grad_norm\n0,2,1\n2,1,1\n3,0.0,nan\n4,0.0,nan\n"),
    ],
)
def test_an_empty_cell_is_missing_and_a_written_nan_is_a_value(cli_json, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    found = cli_json("diagnose", "--log", tmp_path / name, "--out", tmp_path / "out")
    assert (found["verdict"], found["stable"], found["facts"]["failed_at"]) == ("unstable", False, 3)


def test_a_run_resumed_from_a_checkpoint_drops_what_was_abandoned(tmp_path):
    (tmp_path / "a.csv").write_text(table(step=[0, 1, 2, 3, 4, 5, 2, 3], loss=[5, 4, 3, 9, 99, np.inf, 3, 2]))
    assert cm.read_log(tmp_path / "a.csv").values.tolist() == [5, 4, 3, 2]


def test_several_runs_in_one_export_are_not_guessed_between(tmp_path):
    (tmp_path / "a.csv").write_text(table(**{"Step": STEPS, "a - loss": LOSSES, "b - loss": 2 * LOSSES}))
    with pytest.raises(cm.InputError, match=r"'a - loss', 'b - loss' with --column"):
        cm.read_log(tmp_path / "a.csv")


def test_a_pair_under_another_name_can_be_asked_for(tmp_path):
    (tmp_path / "a.log").write_text(lines("it:{step} nll:{loss}"))
    with pytest.raises(cm.InputError, match="--column"):
        cm.read_log(tmp_path / "a.log")
    assert cm.read_log(tmp_path / "a.log", "NLL").values == pytest.approx(LOSSES)


@pytest.mark.parametrize("as_tensors", [False, True])
def test_tensorboard_events_are_read_from_a_file_or_its_folder(tmp_path, as_tensors):
    writing = pytest.importorskip("tensorboard.summary.writer.event_file_writer")
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.plugins.scalar.summary_v2 import scalar_pb

    writer = writing.EventFileWriter(str(tmp_path))
    for step, loss in [*ROWS, (410, np.nan)]:
        for tag, value in (("Loss/val", 9.0), ("Loss/train", loss)):
            plain = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
            writer.add_event(Event(step=step, summary=scalar_pb(tag, value) if as_tensors else plain))
    writer.close()
    for path in (tmp_path, *tmp_path.iterdir()):
        log = cm.read_log(path)
        assert (log.steps[:-1].tolist(), log.values[:-1]) == (STEPS.tolist(), pytest.approx(LOSSES))
        assert cm.diagnose_log(log).facts.failed_at == 410
