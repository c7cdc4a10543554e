"""Both packages as their users get them: installed outside the checkout."""

import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD_LIBRARIES = ROOT / ".tools/build/lib"
WHEEL = Path(sysconfig.get_path("platlib"), "kvhaul/_sdk")
HELLO = "1310720 bytes arrived; the first is 42\n"


def run(*command, **options):
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, timeout=600, check=True, **options
    ).stdout


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE
    )


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("tar", "-xf", ROOT / "bazel-bin/kvhaul.tar.gz", "-C", folder)
    return folder


@pytest.fixture
def project(tmp_path, monkeypatch, prefix):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PKG_CONFIG_PATH", str(prefix / "lib/pkgconfig"))
    Path("hello_transfer.cc").write_text(blocks("README.md", "cpp")[0])


def build(source, *flags):
    Path("main.cc").write_text(source)
    run(
        "c++",
        "-std=c++20",
        "main.cc",
        *flags,
        *run("pkg-config", "--cflags", "--libs", "kvhaul").split(),
    )
    return "./a.out"


def test_a_cmake_project_moves_a_request(project, prefix):
    Path("CMakeLists.txt").write_text(*blocks("docs/install.md", "cmake"))
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    assert run("build/hello") == HELLO


def test_so_does_one_with_pkg_config(project):
    run("sh", "-c", blocks("docs/install.md", "sh")[1])
    assert run("./hello") == HELLO


def test_the_snippets_of_the_manual_run(project):
    Path("path/to").mkdir(parents=True)
    config = {"num_hidden_layers": 2, "num_attention_heads": 8, "hidden_size": 1024}
    Path("path/to/config.json").write_text(json.dumps(config))
    for page in sorted(ROOT.glob("docs/*.md")):
        if snippets := blocks(page, "cpp"):
            Path(f"{page.stem}.inc").write_text(*snippets)
    source = (ROOT / "tests/package/snippets.cc.in").read_text()
    assert sorted(re.findall(r'"(\w+\.inc)"', source)) == sorted(map(str, Path().glob("*.inc")))
    run(build(source))


def test_the_library_exports_only_the_public_names(prefix):
    symbols = run("nm", "-DCj", "--defined-only", prefix / "lib/libkvhaul.so").splitlines()
    assert any(symbol.startswith("kvhaul::Agent::Create(") for symbol in symbols)
    assert [symbol for symbol in symbols if not re.match(r"(\S+ )?kvhaul::[A-Z]", symbol)] == []


def test_it_keeps_its_own_protobuf_beside_another(project):
    Path("other.cc").write_text(
        "#include <cstdlib>\n"
        "namespace google::protobuf {\n"
        "struct MessageLite {\n"
        "bool IsInitialized() const; bool SerializeToArray(void*, int) const; };\n"
        "namespace internal { void InitProtobufDefaultsSlow() { std::abort(); } }\n"
        "bool MessageLite::IsInitialized() const { std::abort(); }\n"
        "bool MessageLite::SerializeToArray(void*, int) const { std::abort(); }\n"
        "}\n"
    )
    assert run(build(Path("hello_transfer.cc").read_text(), "other.cc", "-rdynamic")) == HELLO


def test_both_keep_their_own_ucx_beside_another(project):
    program = build(Path("hello_transfer.cc").read_text())
    environment = os.environ | {"LD_PRELOAD": str(BUILD_LIBRARIES / "libucp.so.0")}
    assert run(program, env=environment) == HELLO
    assert "/libucs.so" in run(sys.executable, "-c", PROBE, "kvhaul", env=environment)


# This also covers the modules that load only beside a GPU.
def test_no_library_offers_or_seeks_a_symbol_of_another_ucx(prefix):
    symbols = set(run("nm", "-Dj", *prefix.glob("lib/**/*.so*")).split())
    assert "kvhaul_ucp_init_version" in symbols
    assert {name for name in symbols if re.match("_*uc[mpst]_", name)} == {"ucs_module_global_init"}


def test_the_libraries_that_it_brings_offer_only_renamed_symbols(prefix):
    for root in (prefix, WHEEL):
        # The stand-ins for rdma-core must have its names.
        libraries = set(root.glob("lib/kvhaul/**/*.so*")) - set(root.glob("**/libold_verbs*"))
        names = re.findall(r"^\w+ [^A] (\w+)", run("nm", "-D", *libraries), re.MULTILINE)
        assert {"kvhaul_cudaMalloc", "kvhaul_HMAC"} <= set(names)
        assert {n for n in names if not n.startswith("kvhaul_")} == {"ucs_module_global_init"}


@pytest.mark.parametrize(
    ("library", "function"), [("libcrypto.so.3", "HMAC"), ("libcudart.so.13", "cudaMalloc")]
)
def test_a_library_opened_later_keeps_its_openssl_and_cuda(project, library, function):
    Path("plugin.c").write_text(f"void {function}(); void* found = {function};")
    needs = [BUILD_LIBRARIES / library, f"-Wl,-rpath,{BUILD_LIBRARIES}"]
    run("cc", "-shared", "-fPIC", "plugin.c", *needs, "-o", "plugin.so")
    program = build(
        "#include <dlfcn.h>\n"
        "#include <iostream>\n"
        '#include "kvhaul/kvhaul.h"\n'
        "int main() {\n"
        "  Dl_info owner;\n"
        '  dladdr(*static_cast<void**>(dlsym(dlopen("./plugin.so", RTLD_NOW), "found")), &owner);\n'
        "  std::cout << owner.dli_fname;\n"
        "  return kvhaul::Agent::Create().ok() ? 0 : 1;\n"
        "}\n"
    )
    assert run(program) == str(BUILD_LIBRARIES / library)


@pytest.mark.parametrize("modules", ["all", "^cma"])
def test_both_commands_run(prefix, monkeypatch, modules):
    monkeypatch.setenv("UCX_MODULES", modules)
    for command in (prefix / "bin/kvhaul", Path(sys.executable).with_name("kvhaul")):
        report = json.loads(run(command, "bench", "--tokens", "64", "--requests", "2", "--json"))
        assert (report["requests"], report["failed"], report["mismatched_bytes"]) == (2, 0, 0)


def test_a_program_needs_the_release_that_it_was_compiled_for(prefix, project):
    version = (ROOT / "VERSION").read_text().strip()
    assert run(prefix / "bin/kvhaul", "--version") == f"kvhaul {version}\n"
    program = build(Path("hello_transfer.cc").read_text())
    assert f"[libkvhaul.so.{version}]" in run("readelf", "--dynamic", program)


def test_both_carry_the_licences_of_what_they_contain(prefix):
    for root in (prefix, WHEEL):
        files = [path for path in root.glob("share/doc/kvhaul/licenses/**/*") if path.is_file()]
        texts = b"".join(path.read_bytes() for path in files)
        for holder in (b"Google Inc", b"Niels Lohmann", b"NVIDIA", b"UT-Battelle", b"Wenzel Jakob"):
            assert holder in texts, (root, holder)


PROBE = """
import json, re, sys
def handlers():
    # glibc keeps two signals from 32 on for its threads.
    caught = re.search(r"SigCgt:\\s*(\\w+)", open("/proc/self/status").read())[1]
    return int(caught, 16) & ~(3 << 31)
for name in sys.argv[1:]:
    before = handlers()
    __import__(name)
    if name == "kvhaul":
        import kvhaul
        layout = kvhaul.Layout.for_model(kvhaul.Model.load("demo-gqa"))
        one, two = (kvhaul.Agent(path=kvhaul.Path.STAGED) for _ in range(2))
        source, pool = (agent.allocate(layout, kvhaul.Memory.HOST) for agent in (one, two))
        pages = kvhaul.Selection(tokens=9, pages=[0])
        one.send("key", source, pages)
        two.receive(two.connect(one.address), "key", pool, pages).wait(30)
        assert handlers() == before
print(json.dumps(sorted(set(re.findall(r"/\\S+\\.so\\S*", open("/proc/self/maps").read())))))
"""


@pytest.mark.parametrize("order", [["torch", "kvhaul"], ["kvhaul", "torch"]])
def test_it_shares_a_process_with_pytorch_and_installs_no_handler(order):
    loaded = json.loads(run(sys.executable, "-c", PROBE, *order))
    for library in (
        "nvidia/.*/libcudart.so",
        "nvidia/.*/libnccl.so",
        "kvhaul/.*/libcudart-kvhaul.so",
        "kvhaul/.*/libuct_cma.so",
    ):
        assert any(re.search(library, path) for path in loaded), library
    assert not any(path.startswith(str(ROOT / "bazel")) or "/libucs.so" in path for path in loaded)


def loader_log(root, **environment):
    debug = {"LD_DEBUG": "files,bindings"}
    command = [root / "bin/kvhaul", "doctor"]
    return run(*command, env=debug | environment, stderr=subprocess.STDOUT)


def test_nothing_is_loaded_from_the_build(prefix):
    log = loader_log(prefix)
    assert "libucs-kvhaul" in log and str(ROOT) not in log


def test_no_settings_are_looked_for_in_the_build(prefix):
    for root in (prefix, WHEEL):
        libraries = {path.name: path.read_bytes() for path in root.glob("lib/kvhaul/**/*.so*")}
        assert {"libucs-kvhaul.so.0", "libcrypto-kvhaul.so.3"} <= libraries.keys()
        assert not [name for name, code in libraries.items() if b"/.tools/build" in code]


def modules_in(log):
    return set(re.findall(r"calling init: \S+/libuct_(\w+)", log))


def test_the_rdma_modules_load_in_any_order_with_the_machines_rdma_core(prefix):
    for root in (prefix, WHEEL):
        assert {"ib", "ib_efa", "ib_mlx5", "rdmacm"} <= modules_in(loader_log(root))
        assert "rdmacm" in modules_in(loader_log(root, UCX_MODULES="rdmacm"))


def test_the_functions_of_a_new_rdma_core_win_over_the_stand_ins(prefix):
    log = loader_log(prefix, LD_LIBRARY_PATH=str(BUILD_LIBRARIES))
    assert {
        ("libibverbs", "ibv_query_port_speed"),
        ("libmlx5", "mlx5dv_get_data_direct_sysfs_path"),
        ("libmlx5", "mlx5dv_reg_dmabuf_mr"),
    } <= set(re.findall(r"/libuct_ib\S+ \[0\] to \S+/(\w+)\S+ .*`(\w+)'", log))
