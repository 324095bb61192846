package main

import (
	"slices"
	"testing"
	"time"
)

func read(value string) request  { return request{Kind: "read", Value: value, Answered: new(int64)} }
func write(value string) request { return request{Kind: "write", Value: value, Answered: new(int64)} }

func swap(expected, value string, swapped bool) request {
	return request{Kind: "swap", Expected: expected, Value: value, Swapped: swapped, Answered: new(int64)}
}

func unanswered(r request) request {
	r.Answered = nil
	return r
}

// inTurn judges requests for the key k, of which each is made after the answer to the one before.
func inTurn(limit time.Duration, history ...request) verdict {
	for i := range history {
		history[i].Key, history[i].Called = "k", int64(2*i)
		if history[i].Answered != nil {
			*history[i].Answered = int64(2*i + 1)
		}
	}
	return judge(byKey(history), time.Now().Add(limit))
}

func TestWhatOneRegisterCouldDoPasses(t *testing.T) {
	for name, history := range map[string][]request{
		"answered requests":               {read(""), swap("", "a", true), write("b"), swap("a", "c", false), read("b")},
		"an unknown write that is lost":   {write("a"), unanswered(write("b")), read("a")},
		"an unknown write that is late":   {unanswered(write("a")), write("b"), read("b"), read("a")},
		"an unknown swap that is applied": {write("a"), unanswered(swap("a", "b", false)), read("b")},
		"an unknown swap that is refused": {write("a"), unanswered(swap("x", "b", false)), read("a")},
	} {
		if found := inTurn(time.Hour, history...); len(found.Illegal)+len(found.Undecided) > 0 {
			t.Errorf("%s: %+v", name, found)
		}
	}
}

func TestWhatItCouldNotDoFails(t *testing.T) {
	for name, history := range map[string][]request{
		"a dropped write":                    {write("a"), write("b"), read("a")},
		"a dropped first write":              {write("a"), read("")},
		"a dropped swap":                     {write("a"), swap("a", "b", true), read("a")},
		"two swaps of one value":             {write("a"), swap("a", "b", true), swap("a", "c", true)},
		"a swap refused for no reason":       {write("a"), swap("a", "b", false)},
		"an unknown write that is undone":    {write("a"), unanswered(write("b")), read("b"), read("a")},
		"an unknown write seen too early":    {read("a"), unanswered(write("a"))},
		"an unknown swap of the wrong value": {write("a"), unanswered(swap("x", "b", false)), read("b")},
	} {
		if found := inTurn(time.Hour, history...); !slices.Equal(found.Illegal, []string{"k"}) {
			t.Errorf("%s: %+v", name, found)
		}
	}
}

func TestRunningOutOfTimeIsNoPass(t *testing.T) {
	if found := inTurn(0, write("a"), read("a")); !slices.Equal(found.Undecided, []string{"k"}) {
		t.Errorf("%+v", found)
	}
}
