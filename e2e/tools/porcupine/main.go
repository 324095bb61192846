// Usage: porcupine HISTORY.json TIME_LIMIT
//
// Has Porcupine judge the history of each key, and prints as JSON the keys that are not
// linearizable and those that it could not decide in time. The first of the former is drawn in
// HISTORY.json.html.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// request is a Record of e2e/src/harness/clients.rs. The empty value stands for an absent key.
type request struct {
	Client   int
	Key      string
	Kind     string // read, write or swap
	Value    string // what was read, or was to be written
	Expected string // by a swap
	Swapped  bool
	Called   int64
	Answered *int64 // nil if the outcome is unknown
}

type verdict struct {
	Illegal   []string `json:"illegal"`
	Undecided []string `json:"undecided"`
}

var register = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		r := input.(request)
		switch r.Kind {
		case "read":
			return r.Value == state, state
		case "write":
			return true, r.Value
		case "swap":
			if r.Expected == state {
				return r.Answered == nil || r.Swapped, r.Value
			}
			return !r.Swapped, state
		}
		return false, state
	},
	DescribeOperation: func(input, _ any) string {
		r := input.(request)
		text := fmt.Sprintf("%s %q", r.Kind, r.Value)
		if r.Kind == "swap" {
			text += fmt.Sprintf(" for %q", r.Expected)
		}
		if r.Answered == nil {
			return text + ": unknown"
		}
		if r.Kind == "swap" && !r.Swapped {
			return text + ": refused"
		}
		return text
	},
}

// A request with no answer stays open until after the last, so it may take effect at any time after
// its call, or too late for anyone to see, which is the same as never.
func byKey(history []request) map[string][]porcupine.Operation {
	var end int64
	for _, r := range history {
		end = max(end, r.Called)
		if r.Answered != nil {
			end = max(end, *r.Answered)
		}
	}
	keys := map[string][]porcupine.Operation{}
	for _, r := range history {
		operation := porcupine.Operation{ClientId: r.Client, Input: r, Call: r.Called, Return: end + 1}
		if r.Answered != nil {
			operation.Return = *r.Answered
		}
		keys[r.Key] = append(keys[r.Key], operation)
	}
	return keys
}

func judge(keys map[string][]porcupine.Operation, deadline time.Time) verdict {
	found := verdict{Illegal: []string{}, Undecided: []string{}}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		result := porcupine.Unknown
		// To Porcupine, no time left means no limit.
		if left := time.Until(deadline); left > 0 {
			result = porcupine.CheckOperationsTimeout(register, keys[key], left)
		}
		switch result {
		case porcupine.Ok:
		case porcupine.Illegal:
			found.Illegal = append(found.Illegal, key)
		default:
			found.Undecided = append(found.Undecided, key)
		}
	}
	return found
}

func run(arguments []string) error {
	if len(arguments) != 2 {
		return errors.New("usage: porcupine HISTORY.json TIME_LIMIT")
	}
	limit, err := time.ParseDuration(arguments[1])
	if err != nil {
		return err
	}
	text, err := os.ReadFile(arguments[0])
	if err != nil {
		return err
	}
	var history []request
	if err := json.Unmarshal(text, &history); err != nil {
		return fmt.Errorf("%s: %w", arguments[0], err)
	}
	keys := byKey(history)
	found := judge(keys, time.Now().Add(limit))
	if len(found.Illegal) > 0 {
		_, steps := porcupine.CheckOperationsVerbose(register, keys[found.Illegal[0]], limit)
		if err := porcupine.VisualizePath(register, steps, arguments[0]+".html"); err != nil {
			return err
		}
	}
	return json.NewEncoder(os.Stdout).Encode(found)
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
