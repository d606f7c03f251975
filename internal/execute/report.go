package execute

import (
	"bufio"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/berth-hpc/berth/slurm/hostlist"
)

// printGroups prints each distinct stdout (0) or stderr (1) once, under the nodes that gave it.
func (o *output) printGroups(which int) error {
	type group struct {
		names []string
		held  *spool
	}
	var groups []*group
	byContent := map[string]*group{}
	for rank, streams := range o.nodes {
		held, hash := &streams[which].held, sha256.New()
		if _, err := io.Copy(hash, held.reader()); err != nil {
			return err
		}
		if held.empty() {
			continue
		}
		sum := string(hash.Sum(nil))
		if byContent[sum] == nil {
			byContent[sum] = &group{held: held}
			groups = append(groups, byContent[sum])
		}
		byContent[sum].names = append(byContent[sum].names, o.names[rank])
	}
	sink := o.sinks[which]
	for _, g := range groups {
		fmt.Fprintf(sink, "--- %s (%d) ---\n", hostlist.Fold(g.names), len(g.names))
		var last lastByte
		if _, err := io.Copy(io.MultiWriter(sink, &last), g.held.reader()); err != nil {
			return err
		}
		if last != '\n' {
			fmt.Fprintln(sink)
		}
	}
	return sink.Flush()
}

type lastByte byte

func (l *lastByte) Write(data []byte) (int, error) {
	if len(data) > 0 {
		*l = lastByte(data[len(data)-1])
	}
	return len(data), nil
}

// printJSON writes the array itself, because the JSON library would need each output in memory.
func (o *output) printJSON(results []result) error {
	sink, separator := o.sinks[0], "["
	for rank, result := range results {
		name, _ := json.Marshal(o.names[rank])
		code, failure := strconv.Itoa(int(result.code)), []byte("null")
		if result.failure != nil {
			code = "null"
			failure, _ = json.Marshal(result.failure.Error())
		}
		fmt.Fprintf(sink, "%s\n  {\"node\": %s, \"exit_code\": %s", separator, name, code)
		err := errors.Join(printField(sink, "stdout", &o.nodes[rank][0].held), printField(sink, "stderr", &o.nodes[rank][1].held))
		if err != nil {
			return err
		}
		fmt.Fprintf(sink, `, "error": %s}`, failure)
		separator = ","
	}
	fmt.Fprint(sink, "\n]\n")
	return sink.Flush()
}

// printField also gives the exact bytes, where a JSON string cannot hold them.
func printField(sink *bufio.Writer, name string, held *spool) error {
	fmt.Fprintf(sink, `, "%s": "`, name)
	_, err := io.Copy(jsonText{sink}, transform.NewReader(held.reader(), unicode.UTF8.NewDecoder()))
	if _, invalid := io.Copy(io.Discard, transform.NewReader(held.reader(), encoding.UTF8Validator)); err == nil && invalid != nil {
		fmt.Fprintf(sink, `", "%s_base64": "`, name)
		encoder := base64.NewEncoder(base64.StdEncoding, sink)
		_, err = io.Copy(encoder, held.reader())
		encoder.Close()
	}
	fmt.Fprint(sink, `"`)
	return err
}

// jsonText escapes valid UTF-8 for the inside of a JSON string.
type jsonText struct{ sink *bufio.Writer }

func (j jsonText) Write(text []byte) (int, error) {
	escaped := j.sink.AvailableBuffer()
	for _, b := range text {
		switch {
		case b == '"' || b == '\\':
			escaped = append(escaped, '\\', b)
		case b == '\n':
			escaped = append(escaped, `\n`...)
		case b < ' ':
			escaped = fmt.Appendf(escaped, `\u%04x`, b)
		default:
			escaped = append(escaped, b)
		}
	}
	_, err := j.sink.Write(escaped)
	return len(text), err
}
