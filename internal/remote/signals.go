package remote

import (
	"os"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"
)

// Relayed lists the signals that commands and agents pass on to the user's program in place of acting on them.
var Relayed = []os.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
	syscall.SIGALRM, syscall.SIGXCPU,
}

// SignalName is a signal as SSH names it, such as "TERM".
func SignalName(signal syscall.Signal) ssh.Signal {
	return ssh.Signal(strings.TrimPrefix(unix.SignalName(signal), "SIG"))
}

// ParseSignal reads "TERM" or "SIGTERM" in any letter case. It returns 0 for anything else.
func ParseSignal(name string) syscall.Signal {
	return unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
}
