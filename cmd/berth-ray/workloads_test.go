package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

const extras = "/opt/berth-test/extras/bin"

func TestTuneRunsAndItsTrialsFilesAreSaved(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	alice.Copy(examples + "tune.py")
	alice.Copy(examples + "tune.sbatch")
	job := alice.Sbatch("tune.sbatch")
	job.Wait().OK().Says("best rate: 0.1", "saved the files that trials wrote", alice.Dir+"/berth-"+job.ID+"-files/").Omits("requeuing")
	if notes := alice.Run("find berth-*-files -type f -exec cat {} + | sort").OK().Stdout; notes != "rate 0.01\nrate 0.1\n" {
		t.Errorf("the saved files hold %q", notes)
	}
	awaitClean(t, cluster, alice)
}

func TestDataAndJobSubmissionShareOneCluster(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	for _, name := range []string{"data.py", "hello.py", "several.sbatch"} {
		alice.Copy(examples + name)
	}
	result := alice.Sbatch("several.sbatch").Wait().OK().Says("sum of squares: 332833500", "hello from n02", "succeeded")
	once(t, result.Stdout, " is up after ")
	awaitClean(t, cluster, alice)
}

// shimWheel makes a package that lends an environment the tests' own Ray.
const shimWheel = `import site, zipfile
with zipfile.ZipFile("wheels/shim-1-py3-none-any.whl", "w") as wheel:
    for name, text in {
        "shim.pth": site.getsitepackages()[0], "only_here.py": "", "shim-1.dist-info/RECORD": "",
        "shim-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: shim\nVersion: 1\n",
        "shim-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }.items():
        wheel.writestr(name, text)`

func TestWorkersRunOnTheProgramsOwnPython(t *testing.T) {
	cluster := testcluster.Use(t)
	alice := cluster.User("alice")
	const which = onNode + `
def whereabouts():
    import only_here
    return sys.prefix, os.getcwd(), os.environ.get("APPTAINER_NAME")
print("same:", on("n02", whereabouts) == whereabouts(), whereabouts()[2])`
	alice.Write("which.py", which)
	alice.Write("pyproject.toml", "[project]\nname = \"which\"\nversion = \"1\"\n")
	alice.Run(`python -m venv --without-pip --system-site-packages .venv && touch "$(echo .venv/lib/python3.*/site-packages)/only_here.py"`).OK()
	// The image is an empty folder that borrows the node's own programs.
	alice.Run("mkdir -p image/{usr,etc,opt,home,tmp,var/tmp,proc,sys,dev} && touch image/etc/{passwd,group,hosts} && ln -s usr/{bin,lib,lib64} image").OK()
	job := sleeper(alice, small+"-w n01,n02")
	run := "export PATH=$PATH:" + extras + "; " + quick + "--job " + job.ID
	alice.Run(run + " -- uv run --offline --no-sync which.py").OK().Says("same: True None")
	alice.Write("inline.py", "# /// script\n# dependencies = [\"shim\"]\n# [tool.uv]\n# find-links = [\""+alice.Dir+"/wheels\"]\n# ///\n"+which)
	alice.Write("shim.py", shimWheel)
	alice.Run("mkdir wheels && python shim.py").OK()
	alice.Run(run + " -- uv run --offline --no-dev --cache-dir cache inline.py").OK().Says("same: True None")
	alice.Write("second", ".venv/bin/python which.py && "+quick+"-- uv run -v --offline --no-sync python -V && "+quick+"-- python -V; echo refused $?")
	once(t, alice.Run(run+` -- .venv/bin/python -c 'import os; os.system("sh second")'`).OK().Says("same: True None", "Python 3", "refused 2").Stderr,
		"with another Python: its workers run in "+alice.Dir+"/.venv, and this program in /opt")
	alice.Run(run + ` --setup 'export PYTHONPATH=$(echo $PWD/.venv/lib/*/site-packages) APPTAINERENV_PATH=$PATH' ` +
		`--wrap 'apptainer exec --userns --bind /usr,/opt,/etc/alternatives image' -- python which.py`).OK().Says("same: True image")
	alice.Run("scancel " + job.ID).OK()
	awaitClean(t, cluster, alice)
}

func TestInteractiveWorkFromTheLoginNode(t *testing.T) {
	cluster := testcluster.Use(t)
	alice, bob := cluster.User("alice"), cluster.User("bob")
	id := sleeper(alice, "-N2 -c2 --mem=3G").ID
	job := " --job " + id
	alice.Run("berth-ray status"+job).Exits(1).Says("no Ray cluster is up", "'berth-ray start"+job+"'")
	alice.Run("berth-ray stop" + job).OK()

	// The run goes ahead of the dashboard, whose clients must wait for it by themselves.
	alice.Write("state.py", onNode+`
from ray.util.state import list_nodes
os.system("berth-ray start")
print(len(list_nodes()), "nodes;", sys.stdin.read(), ray.get_runtime_context().get_node_labels()["berth/node"])`)
	alice.Run("echo -n piped | berth-ray run" + job + " -- python state.py").OK().Says("2 nodes; piped n01")
	alice.Run("berth-ray status --json"+job).OK().Says(`"standing": true`, `"state": "up"`)
	alice.Run(`eval "$(berth-ray env` + job + `)" && ray status`).OK().Says("0.0/4.0 CPU")

	screen := func(text string) (shown string) {
		t.Helper()
		cluster.Eventually("the terminal to show "+text, func() bool {
			shown = alice.Run("tmux capture-pane -pJ").Stdout
			return strings.Contains(shown, text)
		})
		return shown
	}
	alice.Run("tmux new-session -d -x 123 -y 40 'bash --norc' && tmux send-keys 'berth-ray run" + job + " python; echo code $?' Enter").OK()
	defer alice.Run("tmux kill-server")
	screen(">>>")
	alice.Run(`tmux send-keys 'import os, time; print(os.uname()[1], os.get_terminal_size()[0]); time.sleep(999)' Enter`).OK()
	screen("n01 123")
	alice.Run("tmux send-keys C-c").OK()
	screen("KeyboardInterrupt")
	alice.Run("tmux send-keys 'exit(4)' Enter").OK()
	screen("code 4")

	alice.Run("tmux send-keys 'berth-ray dashboard" + job + "; echo dashboard $?' Enter").OK()
	link := regexp.MustCompile(`(http://\S+/)\?ticket=\S+`).FindStringSubmatch(screen("?ticket="))
	bob.Run("curl -s -w %{http_code} " + link[1] + "api/v0/nodes").Says("403").Omits("n01")
	page := alice.Run("timeout 120 chromium --headless --no-sandbox --disable-gpu --disable-quic --no-first-run " +
		"--disable-background-networking --disable-component-update --disable-sync --user-data-dir=$PWD/browser " +
		"--virtual-time-budget=5000 --window-size=1400,700 --screenshot=page.png --dump-dom '" + link[0] + "#/cluster' 2>/dev/null")
	page.OK().Says("berth/node: n02", "ALIVE").Omits("Authentication Required")
	bob.Run("curl -s -w %{http_code} '" + link[0] + "'").Says("403")

	alice.Run("berth-ray stop" + job).OK()
	screen("dashboard 0")
	alice.Run("scancel " + id).OK()
	awaitClean(t, cluster, alice)
}
