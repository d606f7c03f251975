// Package hostlist expands and folds Slurm's node lists, such as "n[01-04],gpu7".
package hostlist

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Limits on what Expand accepts.
const (
	MaxHosts      = 1 << 17
	MaxNameLength = 255
)

// maxDigits keeps every number within an int64.
const maxDigits = 18

// maxRange is the most hosts that Slurm takes in one range.
const maxRange = 1 << 16

var errTooMany = fmt.Errorf("more than %d hosts", MaxHosts)

// A SyntaxError quotes the part of a list that is at fault.
type SyntaxError struct {
	Part  string
	Cause error
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("bad hostlist %.80q: %v", e.Part, e.Cause) }

// Expand lists the hosts in order, duplicates included. Commas and white space separate items. Numbers are padded
// to the width of their range's low bound. With several ranges in one item, the last one changes fastest.
func Expand(list string) ([]string, error) {
	var hosts []string
	for _, item := range Split(list) {
		names, err := expandItem(item, MaxHosts-len(hosts))
		if err != nil {
			return nil, &SyntaxError{item, err}
		}
		hosts = append(hosts, names...)
	}
	return hosts, nil
}

// Split cuts a list at the separators outside brackets, and expands nothing.
func Split(list string) []string {
	var items []string
	start, bracketed := 0, false
	for i := range len(list) + 1 {
		switch {
		case i == len(list) || !bracketed && strings.IndexByte(", \t\r\n", list[i]) >= 0:
			if i > start {
				items = append(items, list[start:i])
			}
			start = i + 1
		case list[i] == '[':
			bracketed = true
		case list[i] == ']':
			bracketed = false
		}
	}
	return items
}

// A segment is some text and the numbers of the brackets after it.
type segment struct {
	literal string
	numbers []string
}

func expandItem(item string, room int) ([]string, error) {
	segments, count, err := parseItem(item, room)
	if err != nil {
		return nil, err
	}
	names := make([]string, count)
	var name []byte
	for i := range names {
		name = name[:0]
		period := count
		for _, s := range segments {
			period /= len(s.numbers)
			name = append(append(name, s.literal...), s.numbers[i/period%len(s.numbers)]...)
		}
		names[i] = string(name)
	}
	return names, nil
}

// parseItem applies the limits before any name is built.
func parseItem(item string, room int) (segments []segment, count int, err error) {
	count, longest := 1, 0
	for item != "" {
		literal, rest, opened := strings.Cut(item, "[")
		ranges, rest, closed := strings.Cut(rest, "]")
		if strings.Contains(literal, "]") || opened != closed {
			return nil, 0, errors.New("unbalanced brackets")
		}
		numbers := []string{""}
		if opened {
			if numbers, err = expandRanges(ranges); err != nil {
				return nil, 0, err
			}
		}
		if count *= len(numbers); count > room {
			return nil, 0, errTooMany
		}
		widest := slices.MaxFunc(numbers, func(a, b string) int { return len(a) - len(b) })
		if longest += len(literal) + len(widest); longest > MaxNameLength {
			return nil, 0, fmt.Errorf("a name is longer than %d bytes", MaxNameLength)
		}
		segments, item = append(segments, segment{literal, numbers}), rest
	}
	return segments, count, nil
}

func expandRanges(ranges string) ([]string, error) {
	var numbers []string
	for part := range strings.SplitSeq(ranges, ",") {
		lowText, highText, isRange := strings.Cut(strings.TrimSpace(part), "-")
		if !isRange {
			highText = lowText
		}
		low, lowErr := strconv.ParseUint(lowText, 10, 63)
		high, highErr := strconv.ParseUint(highText, 10, 63)
		switch {
		case lowErr != nil || highErr != nil || len(lowText) > maxDigits:
			return nil, fmt.Errorf("%.40q is not a number or a range", part)
		case high < low:
			return nil, fmt.Errorf("the range %.40q runs backwards", part)
		case high-low >= uint64(MaxHosts-len(numbers)):
			return nil, errTooMany
		}
		for n := low; n <= high; n++ {
			numbers = append(numbers, pad(n, len(lowText)))
		}
	}
	return numbers, nil
}

func pad(n uint64, width int) string { return fmt.Sprintf("%0*d", width, n) }

var numbered = regexp.MustCompile(`^(.*?)([0-9]{1,18})$`)

// Fold writes hosts as a short list that Expand and every Slurm release turn back into the same hosts in the same
// order. It folds only a number that ends a name, because older releases refuse text after a bracket.
func Fold(hosts []string) string {
	var items []string
	for len(hosts) > 0 {
		prefix, numbers := leadingFamily(hosts)
		if len(numbers) < 2 {
			items, hosts = append(items, hosts[0]), hosts[1:]
			continue
		}
		items, hosts = append(items, prefix+"["+foldNumbers(numbers)+"]"), hosts[len(numbers):]
	}
	return strings.Join(items, ",")
}

// leadingFamily returns the numbers of the first hosts that differ only in their final number.
func leadingFamily(hosts []string) (prefix string, numbers []string) {
	for _, host := range hosts {
		match := numbered.FindStringSubmatch(host)
		if match == nil || numbers != nil && match[1] != prefix {
			break
		}
		prefix, numbers = match[1], append(numbers, match[2])
	}
	return prefix, numbers
}

func foldNumbers(numbers []string) string {
	var ranges []string
	for len(numbers) > 0 {
		low, _ := strconv.ParseUint(numbers[0], 10, 63)
		count := 1
		for count < min(len(numbers), maxRange) && numbers[count] == pad(low+uint64(count), len(numbers[0])) {
			count++
		}
		text := numbers[0]
		if count > 1 {
			text += "-" + numbers[count-1]
		}
		ranges, numbers = append(ranges, text), numbers[count:]
	}
	return strings.Join(ranges, ",")
}
