package execute

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/berth-hpc/berth/internal/fleet"
	"github.com/berth-hpc/berth/internal/proc"
)

var (
	shellName = regexp.MustCompile(`^[[:alpha:]_][[:word:]]*$`)
	// loginVariable describes the caller's login or machine, or is the shell's own.
	loginVariable = regexp.MustCompile(`^(HOME|USER|LOGNAME|SHELL|MAIL|HOSTNAME|PWD|OLDPWD|TMPDIR|DISPLAY|SHLVL|IFS|OPTIND|_|` +
		`SHELLOPTS|BASHOPTS|E?UID|PPID|KRB5CCNAME|(SSH|XDG|DBUS)_.*)$`)
	// softwareVariable says where software is installed, which holds only where the caller's files are.
	softwareVariable = regexp.MustCompile(`^(.*PATH|.*_(HOME|ROOT|DIR|PREFIX)|PYTHONHOME|VIRTUAL_ENV|(BASH_)?ENV|(LD|CONDA|LMOD)_.*)$`)
)

// startInShell runs the command where there is only a shell.
func (r *run) startInShell(ctx context.Context, node *fleet.Node, variables []string, stderr io.Writer) (*started, error) {
	mark := proc.MarkVariable + "=" + rand.Text()
	session, err := fleet.Shell(ctx, node, r.script(node.Run.Job != "", append(variables, mark)), stderr)
	if err != nil {
		return nil, err
	}
	line, _ := session.In.ReadString('\n')
	leader, err := strconv.Atoi(strings.TrimSpace(line))
	if err != nil || leader <= 1 { // "-1" would mean every process of the user
		return nil, fmt.Errorf("%w; the command may have run", fleet.ErrLost)
	}
	g := newGuard(ctx, node, leader, mark)
	return &started{Session: session, end: g.end, finished: g.dismiss}, nil
}

// script prints its process id and becomes the command.
//
// A host on which the user has another home is taken for another system. It keeps its own search paths, and if it
// lacks the caller's folder, the command starts where the login does. Anywhere else a missing folder is a failure.
func (r *run) script(inJob bool, variables []string) string {
	env := r.Env
	if inJob {
		env = r.Scheduler.NodeEnv(env, nil)
	}
	var portable, software []string
	for _, variable := range env {
		switch name, _, _ := strings.Cut(variable, "="); {
		case !shellName.MatchString(name), loginVariable.MatchString(name):
		case softwareVariable.MatchString(name):
			software = append(software, variable)
		default:
			portable = append(portable, variable)
		}
	}
	home, _ := os.UserHomeDir()
	dir := shellescape.Quote(r.Dir)
	return fmt.Sprintf(`echo $$
if [ "$HOME" = %[1]s ] || %[2]t; then
	cd -- %[3]s 2>/dev/null || { printf 'cannot work in %%s; choose a folder with --dir\n' %[3]s >&2; exit 125; }
else
	cd -- %[3]s 2>/dev/null
fi
if [ "$HOME" = %[1]s ]; then export PWD %[4]s; fi
export PWD %[5]s %[6]s
exec %[7]s`, shellescape.Quote(home), r.DirGiven, dir, shellescape.QuoteCommand(software),
		shellescape.QuoteCommand(portable), shellescape.QuoteCommand(variables), shellescape.QuoteCommand(r.Argv))
}

// CheckVariable refuses what is not NAME=VALUE.
func CheckVariable(variable string) error {
	if name, _, found := strings.Cut(variable, "="); !found || !shellName.MatchString(name) {
		return fmt.Errorf("%.80q is not NAME=VALUE", variable)
	}
	return nil
}
