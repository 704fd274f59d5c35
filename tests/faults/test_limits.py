"""Input far past each default limit is refused by name, in a process with little memory and little CPU time."""

import gzip
import io
import resource
import tarfile
import zipfile

import pytest

from tests.machines import git, skill_md, write_files

GIGABYTE = 1 << 30
MOST_MEMORY, MOST_CPU_SECONDS = 400 << 20, 20


def sparse(path):
    with path.open("wb") as file:
        file.truncate(8 * GIGABYTE)
    return path


def huge_file(folder, upstream):
    return sparse(folder / "huge.bin").parent


def many_files(folder, upstream):
    return write_files(folder, {f"many/{number}": b"" for number in range(10_001)})


def deep(folder, upstream):
    return write_files(folder, {"a/" * 200 + "end": ""})


def long_frontmatter(folder, upstream):
    return write_files(folder, {"SKILL.md": skill_md(more="key: [" + "a, " * 2_000_000 + "]\n")})


def links_that_multiply(folder, upstream):
    for level in range(25):
        write_files(folder, {f"l{level}/{name}": type(folder)(f"../l{level + 1}") for name in "ab"})
    return write_files(folder, {"l25/end": ""})


def tar_bomb(folder, upstream):
    entry = tarfile.TarInfo("SKILL.md")
    entry.size = 4 * GIGABYTE
    content = gzip.compress(entry.tobuf()) + gzip.compress(bytes(1 << 22)) * 1024
    return write_files(folder, {"bomb.tar.gz": content}) / "bomb.tar.gz"


def zip_bomb(folder, upstream):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("SKILL.md", bytes(1 << 20))
        archive.infolist()[0].file_size = GIGABYTE
    return write_files(folder, {"bomb.zip": buffer.getvalue()}) / "bomb.zip"


def git_bomb(folder, upstream):
    """Ten levels of ten folders that are all the same tree: ten billion files in a kilobyte."""
    upstream.push({"SKILL.md": skill_md()})
    repository = upstream.path()
    tree = git(repository, "rev-parse", "HEAD^{tree}")
    for _ in range(10):
        entries = b"".join(b"40000 d%d\0%b" % (number, bytes.fromhex(tree)) for number in range(10))
        tree = git(repository, "hash-object", "-wt", "tree", write_files(folder, {"tree": entries}) / "tree")
    git(repository, "update-ref", "HEAD", git(repository, "commit-tree", "-m", "Grow", tree))
    return "gh:acme/skills"


def confined(machine, *arguments):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS))

    with machine.start(*arguments, preexec_fn=cap) as process:
        said = process.communicate()[1].decode()
    assert process.returncode in (1, 3), said
    return said


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (huge_file, "limits.skill_bytes"),
        (many_files, "limits.files"),
        (deep, "limits.depth"),
        (long_frontmatter, "limits.frontmatter_bytes"),
        (links_that_multiply, "limits.files"),
        (tar_bomb, "limits.skill_bytes"),
        (zip_bomb, "limits.skill_bytes"),
        (git_bomb, "list of files"),
    ],
)
def test_a_skill_past_a_limit(machine, upstream, make, cause):
    source = make(write_files(machine.cwd / "pdf", {"SKILL.md": skill_md()}), upstream)
    assert cause in confined(machine, "add", source, "--yes")


@pytest.mark.parametrize("name", ["skillvisor.lock", ".autotrigger", "config.toml", "policy.cedar"])
def test_a_projects_file_past_its_limit(machine, name):
    machine.add(write_files(machine.cwd / "pdf", {"SKILL.md": skill_md()}), "--install")
    sparse(machine.atskills / name)
    assert "is not a file of at most" in confined(machine, *(["prompt"] if name == ".autotrigger" else ["load", "pdf"]))
