package main

import (
	"strings"
	"testing"

	"github.com/berth-hpc/berth/internal/testcluster"
)

// knock asks each of a head's servers for something, with no token. Its argument is the block's first port.
const knock = `
import grpc, sys, time, urllib.request
first = int(sys.argv[1])
def http(offset, path, data=None, host="n01"):
    try:
        return urllib.request.urlopen(f"http://{host}:{first + offset}{path}", data, timeout=3).status
    except OSError as error:
        return getattr(error, "code", "closed")
def rpc(offset, method, tries=300):
    try:
        return grpc.insecure_channel(f"n01:{first + offset}").unary_unary("/ray.rpc." + method)(b"", timeout=30, wait_for_ready=True)
    except grpc.RpcError as error:
        if error.code().name == "UNIMPLEMENTED" and tries:  # the server is still adding its services
            time.sleep(0.1)
            return rpc(offset, method, tries - 1)
        return error.code().name
print(rpc(1, "NodeInfoGcsService/GetAllNodeInfo"), rpc(3, "RayletDriver/ClusterInfo"), rpc(4, "NodeManagerService/GetSystemConfig"),
    rpc(5, "ObjectManagerService/FreeObjects"), rpc(7, "LogService/ListLogs"))
print(http(2, "/api/jobs/", host="127.0.0.1"), http(6, "/get_runtime_envs_info", b""), http(8, "/api/job_agent/jobs/x/logs"))`

func TestAnotherUserGetsNothingFromRaysPorts(t *testing.T) {
	for environment, jobAgent := range map[string]string{"ray": "401", "ray252": "closed"} {
		t.Run(environment, func(t *testing.T) {
			cluster := testcluster.Use(t)
			alice, bob := cluster.User("alice"), cluster.User("bob")
			alice.Copy(examples + "hello.py")
			job := alice.Submit("-w n01 -c2 --mem=2G", "PATH=/opt/berth-test/"+environment+`/bin:$PATH
				berth-ray start && berth-ray run python hello.py && eval "$(berth-ray env)" &&
				echo $((${RAY_ADDRESS#*:} - 1)) >first && echo ready && sleep infinity`).Await("hello from n01").Await("ready\n")
			if warned := strings.Contains(job.Log(), "berth keeps it closed"); warned != (jobAgent == "closed") {
				t.Errorf("the log is:\n%s", job.Log())
			}
			bob.Write("knock.py", knock)
			bob.Run("srun -w n01 python knock.py "+alice.Read("first")).OK().
				Says(strings.Repeat("UNAUTHENTICATED ", 4)+"UNAUTHENTICATED\n", "401 401 "+jobAgent)
			alice.Run("scancel " + job.ID).OK()
			awaitClean(t, cluster, alice)
		})
	}
}
