"""A program's made-up results never reach the user's files."""

import ctypes
import struct

ON_THE_GPU = "model = nn.Linear(4096, 4096).cuda()\n"


def contents(folder):
    """Every file and folder under it, with its bytes, its mode and its time."""
    return {
        path: (path.is_file() and path.read_bytes(), path.lstat().st_mode, path.lstat().st_mtime_ns)
        for path in folder.rglob("*")
    }


def with_files(folder):
    for name in ("model.pt", "train.log", "old/a.txt", "old/deep/b.txt", "notes.txt", "data/kept.txt"):
        (folder.path / name).parent.mkdir(exist_ok=True, parents=True)
        (folder.path / name).write_text(f"the user's {name}\n")


def test_a_script_that_saves_and_tidies_sees_its_changes_and_the_user_sees_none(folder):
    with_files(folder)
    folder.write(
        ON_THE_GPU
        + """
import glob, json, logging, os, pathlib, shutil, sqlite3, subprocess, sys, tempfile
out = pathlib.Path("runs/first")
out.mkdir(parents=True)
logging.basicConfig(filename="train.log", level=logging.INFO, format="%(message)s")
logging.info("step 1")
assert open("train.log").read() == "the user's train.log\\nstep 1\\n"
torch.save({"weights": model.state_dict(), "step": torch.tensor(7)}, "model.pt")
assert torch.load("model.pt")["step"] == 7
assert os.stat("model.pt").st_blocks * 512 < 8 << 20 < 64 << 20 < os.path.getsize("model.pt")
with tempfile.NamedTemporaryFile("w", dir=out, delete=False) as file:
    json.dump([1], file)
os.replace(file.name, out / "scores.json")
shutil.copy2("notes.txt", out)
os.symlink("notes.txt", out / "latest")
assert sorted(os.listdir(out)) == ["latest", "notes.txt", "scores.json"] and (out / "latest").is_file()
shutil.move("data", "backup")
assert open("backup/kept.txt").read() == "the user's data/kept.txt\\n"
shutil.rmtree("old")
os.makedirs("old/deep")
assert os.listdir("old/deep") == []
os.chmod("notes.txt", 0)
os.utime("notes.txt", (0, 0))
os.remove("notes.txt")
sqlite3.connect("runs.db").execute("create table runs (loss)")
assert sorted(glob.glob("*")) == ["backup", "job.py", "model.pt", "old", "runs", "runs.db", "train.log"]
subprocess.run([sys.executable, "-c", "assert open('runs/first/scores.json').read() == '[1]'"], check=True)
os.chdir(out)
open("../../train.log", "w").close()
assert os.path.getsize("../../train.log") == 0
"""
    )
    before = contents(folder.path)
    done = folder.minvram(f"estimate --out {folder.home}/out -- python3 job.py")
    assert contents(folder.path) == before
    assert "really runs your program" in done.stderr and "uploads and loggers will fire" in done.stderr


def test_the_kernel_stops_what_python_does_not_see(folder):
    with_files(folder)
    folder.write(
        ON_THE_GPU
        + """
import ctypes, os, subprocess
assert ctypes.CDLL(None).open(b"model.pt", os.O_WRONLY) == -1
for script in ["echo 0 > model.pt", "rm notes.txt", "mv old new", "mkdir made", "ln notes.txt $TMPDIR/link", "touch ~/.profile"]:
    assert subprocess.run(script, shell=True).returncode, script
subprocess.run("echo > /dev/null && echo > $TMPDIR/own && echo > ~/.cache/huggingface/hub/download", shell=True, check=True)
"""
    )
    before = contents(folder.path)
    folder.minvram(f"estimate --out {folder.home}/out -- python3 job.py")
    assert contents(folder.path) == before
    assert (folder.home / ".cache/huggingface/hub/download").exists()


def test_a_checkpoint_replaces_no_download_and_needs_no_folder_from_the_shell(folder):
    download = folder.home / ".cache/torch/hub/weights.pt"
    download.parent.mkdir(parents=True)
    download.write_text("real")
    folder.estimate(
        ON_THE_GPU
        + f"""
import os
os.system("mkdir out")
for path in ("{download}", "out/weights.pt"):
    torch.save(model.state_dict(), path)
    assert "bias" in torch.load(path)
"""
    )
    assert download.read_text() == "real"


def test_a_cache_that_holds_the_users_folder_stays_closed(folder):
    folder.estimate(ON_THE_GPU + "open('made', 'w')", HF_HUB_CACHE=".")
    assert not (folder.path / "made").exists()


def as_on_a_kernel_with_no_landlock():
    """Has a seccomp filter answer `landlock_create_ruleset` with ENOSYS."""
    load_the_number, jump_if_equal, answer = 0x20, 0x15, 0x06
    rules = [
        (load_the_number, 0, 0, 0),
        (jump_if_equal, 0, 1, 444),
        (answer, 0, 0, 0x50000 | 38),
        (answer, 0, 0, 0x7FFF0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    no_new_privileges, set_seccomp, prctl = 38, 22, ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(set_seccomp, 2, struct.pack("HP", len(rules), ctypes.addressof(code))) == 0


def test_with_no_landlock_a_program_runs_only_if_the_user_accepts_the_risk(folder):
    folder.write(ON_THE_GPU + "import os\nos.system('touch ran')")
    done = folder.minvram("estimate -- python3 job.py", 125, as_on_a_kernel_with_no_landlock)
    assert "--allow-writes" in done.stderr
    assert not (folder.path / "ran").exists()
    folder.minvram("estimate --allow-writes -- python3 job.py", 0, as_on_a_kernel_with_no_landlock)
    assert (folder.path / "ran").exists()


def test_the_users_own_sitecustomize_still_runs(folder):
    folder.write("print('customised')", "sitecustomize.py", start="")
    assert folder.estimate(ON_THE_GPU, PYTHONPATH=str(folder.path)).printed == "customised\n"
