package settings

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// flagValues turns a value of a file into the words that its flag takes.
func flagValues(shape kind, value any) ([]string, error) {
	switch value := value.(type) {
	case string, int64, bool:
		return []string{fmt.Sprint(value)}, nil
	case float64:
		return []string{strconv.FormatFloat(value, 'f', -1, 64)}, nil
	case []any:
		if shape == list {
			return listValues(value)
		}
	case document:
		if shape == table {
			return tableValue(value)
		}
	}
	return nil, errors.New([...]string{
		single: "must be one string, number or boolean", list: "must be an array of strings", table: "must be a table",
	}[shape])
}

func listValues(elements []any) ([]string, error) {
	var items []string
	for _, element := range elements {
		item, err := flagValues(single, element)
		if err != nil {
			return nil, fmt.Errorf("each element %w", err)
		}
		items = append(items, item...)
	}
	return items, nil
}

func tableValue(entries document) ([]string, error) {
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if _, err := flagValues(single, entries[name]); err != nil {
			return nil, fmt.Errorf("the value of %.60q %w; put a name that has dots in quotes", name, err)
		}
	}
	encoded, err := json.Marshal(entries)
	return []string{string(encoded)}, err
}
