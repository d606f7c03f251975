package main

// everyCommandCoversAllJobs needs an allocation of several jobs on four nodes. The commands that need Ray to be up, and
// push, authorize and revoke, have their turn in other tests.
func everyCommandCoversAllJobs(alice user) {
	alice.t.Helper()
	for _, script := range []string{
		"berth-nodes list --job dev",
		"berth-nodes up --job dev && berth-nodes ssh-config --job dev && berth-nodes down --job dev",
		"berth-nodes pull --job dev /etc/hostname pulled >/dev/null && ls pulled",
		"berth-usage show --job dev --interval 0.1",
		"berth-usage record --job dev -o used -- true 2>/dev/null && berth-usage report used",
		"berth-dump cluster --job dev >/dev/null && tar -tf berth-dump-*.tar.gz",
		"berth-ray resources --job dev --json",
		"berth-ray check --job dev --json",
	} {
		alice.Run(script).OK().Says("n01", "n02", "n03", "n04")
	}

	// Behind a firewall, each job is reached through its own launcher.
	alice.cluster.On("login", `nft 'add table inet berth; add chain inet berth out { type filter hook output priority 0; }
		add rule inet berth out meta skuid alice ip daddr 10.77.1.4-10.77.1.5 tcp dport != 6818 tcp flags syn / syn,ack reject'`).OK()
	defer alice.cluster.On("login", "nft delete table inet berth")
	alice.reaches("n01", "n02", "n03", "n04")
}
