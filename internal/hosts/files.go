package hosts

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth-hpc/berth/slurm/hostlist"
)

// MaxFileBytes bounds a hostfile and a Ray cluster file.
const MaxFileBytes = 4 << 20

// ReadHostfile reads a file with hosts on each line, and MPI's options after them.
func ReadHostfile(path string) ([]Host, error) { return read(path, parseHostfile) }

// ReadRayConfig reads the machines that a Ray cluster file lists, the head first.
func ReadRayConfig(path string) ([]Host, error) { return read(path, parseRayConfig) }

func read(path string, parse func(string) ([]Host, error)) ([]Host, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("%s: larger than %d bytes", path, MaxFileBytes)
	}
	found, err := parse(string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%s lists no hosts", path)
	}
	return found, nil
}

func parseHostfile(content string) ([]Host, error) {
	var all []Host
	for index, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content), "\n") {
		found, err := parseLine(line)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", index+1, err)
		}
		if all = append(all, found...); len(all) > hostlist.MaxHosts {
			return nil, errTooMany
		}
	}
	return all, nil
}

var spacedEquals = regexp.MustCompile(` ?= ?`)

func parseLine(line string) ([]Host, error) {
	line, _, _ = strings.Cut(line, "#")
	var names []string
	slots := 0
	for word := range strings.FieldsSeq(spacedEquals.ReplaceAllString(strings.Join(strings.Fields(line), " "), "=")) {
		option, value, isOption := strings.Cut(strings.ToLower(word), "=")
		count, err := strconv.ParseUint(value, 10, 20)
		switch _, notNumber := strconv.Atoi(word); {
		case notNumber == nil:
			return nil, fmt.Errorf("%.80q is not a host; write a count as slots=%.20s", word, word)
		case !isOption:
			names = append(names, word)
		case option != "slots" && option != "max_slots" && option != "max-slots":
			return nil, fmt.Errorf("unknown option %.80q", word)
		case err != nil || count == 0:
			return nil, fmt.Errorf("%.80q needs a positive number", word)
		case len(names) == 0:
			return nil, fmt.Errorf("%.80q has no host before it", word)
		case option == "slots":
			slots = int(count)
		}
	}
	found, err := Parse(strings.Join(names, " "))
	for i := range found {
		found[i].Slots = slots
	}
	return found, err
}

type rayConfig struct {
	Provider struct {
		Head         string   `yaml:"head_ip"`
		ExternalHead string   `yaml:"external_head_ip"`
		Workers      []string `yaml:"worker_ips"`
	} `yaml:"provider"`
	Auth struct {
		User         string `yaml:"ssh_user"`
		Key          string `yaml:"ssh_private_key"`
		ProxyCommand string `yaml:"ssh_proxy_command"`
	} `yaml:"auth"`
	Docker struct {
		Container string `yaml:"container_name"`
	} `yaml:"docker"`
}

func parseRayConfig(content string) ([]Host, error) {
	var config rayConfig
	if err := yaml.Unmarshal([]byte(content), &config); err != nil {
		return nil, err
	}
	provider, auth := config.Provider, config.Auth
	if provider.Head == "" {
		return nil, errors.New("provider.head_ip is missing: berth uses the listed addresses, and does not look for cloud machines")
	}
	if auth.User != "" {
		if err := CheckUser(auth.User); err != nil {
			return nil, fmt.Errorf("auth.ssh_user: %w", err)
		}
	}
	found, err := Parse(cmp.Or(provider.ExternalHead, provider.Head) + " " + strings.Join(provider.Workers, " "))
	for i := range found {
		host := &found[i]
		host.User, host.Container, host.ProxyCommand = cmp.Or(host.User, auth.User), config.Docker.Container, auth.ProxyCommand
		if auth.Key != "" {
			host.Keys = []string{auth.Key}
		}
	}
	return found, err
}
