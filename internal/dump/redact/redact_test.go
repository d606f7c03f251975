package redact

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTextRemovesSecretsByShape(t *testing.T) {
	issued := "hf_" + strings.Repeat("aB3", 11)
	for text, want := range map[string]string{
		"pip install git+https://me:s3cr3t@host/a.git@v1":                            "pip install git+https://#@host/a.git@v1",
		"https://onlytoken@host/simple":                                              "https://#@host/simple",
		"tcp://a:1,tcp://me:a/b@c":                                                   "tcp://a:1,tcp://#@c",
		"postgres://me:a/b@c@db:5432":                                                "postgres://#@db:5432",
		"https://conda.example/t/ab-12/channel":                                      "https://conda.example/t/#/channel",
		"https://host/a.whl?x=1&sig=abc%3D next":                                     "https://host/a.whl?x=1&sig=# next",
		"https://host/a?X-Amz-Signature=abcdef0":                                     "https://host/a?X-Amz-Signature=#",
		`{"env_vars": {"WANDB_API_KEY": "a b", "N": "1"}}`:                           `{"env_vars": {"WANDB_API_KEY": "#", "N": "1"}}`,
		`{\"dbPassword\": \"a\\\"b\", \"n\": 1}`:                                     `{\"dbPassword\": \"#\", \"n\": 1}`,
		`['train', '--hf-token', 'abc', '--lr', '1']`:                                `['train', '--hf-token', '#', '--lr', '1']`,
		"train --password hunter2 --lr 1":                                            "train --password # --lr 1",
		"PGPASSWORD=1234 psql":                                                       "PGPASSWORD=# psql",
		"connect(api_key=abc,password='hunter2')":                                    "connect(api_key=#'#')",
		"token=abcdefgh;secret: hunter2 next":                                        "token=# # next",
		"password=a,b;c&d next":                                                      "password=# next",
		"Authorization: Basic dXNlcg== next":                                         "Authorization: Basic # next",
		"sent bearer 0123456789abcdef.":                                              "sent bearer #",
		"login with " + issued + "\n":                                                "login with #\n",
		"-----BEGIN RSA PRIVATE KEY-----\nAAAA\n-----END RSA PRIVATE KEY-----\nnext": "-----BEGIN RSA PRIVATE KEY-----#-----END RSA PRIVATE KEY-----\nnext",
	} {
		if got, want := new(Secrets).Text(text), strings.ReplaceAll(want, "#", Removed); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestTextKeepsWhatDiagnosisNeeds(t *testing.T) {
	for _, text := range []string{
		"max_tokens=4096000 tokens: 123456789 TOKENIZERS_PARALLELISM=false",
		"RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH=/tmp/berth-1/token PWD=/home/a",
		"authentication_token_loader.cc:123: Started worker with pid 7, the token is 3 --startup-token=12",
		"KeyError: 'lr' key=actor_17 ray::rpc::AuthenticationToken::Equals()",
		"http://10.0.0.1:8265/api/a@b git+ssh://git@host/a.git http://[::1]:80/a@b",
		"hf_transformers_trainer_module task-0123456789abcdef0123456789",
	} {
		if got := new(Secrets).Text(text); got != text {
			t.Errorf("got  %s\nwant %s", got, text)
		}
	}
}

func TestWords(t *testing.T) {
	words := []string{"MY_KEY=two words", "SLURM_JWT=x", "PATH=/bin", "--secret", "-a b", "--no-auth", "train.py", "echo", "two words"}
	want := []string{"MY_KEY=#", "SLURM_JWT=#", "PATH=/bin", "--secret", "#", "--no-auth", "train.py", "echo", "#"}
	var secrets Secrets
	secrets.Learn(words)
	got := strings.Split(strings.ReplaceAll(strings.Join(secrets.Words(words), "\n"), Removed, "#"), "\n")
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func checkKnownValueGoes(t interface{ Fatalf(string, ...any) }, before, after string) {
	const token = "0f3a9c0f3a9c77"
	var secrets Secrets
	secrets.Add(token + "\n")
	text := before + token + after
	masked := []byte(text)
	secrets.Mask(masked)
	if bytes.Contains(masked, []byte(token)) || strings.Contains(secrets.Text(text), token) ||
		bytes.Count(masked, []byte("\n")) != strings.Count(text, "\n") {
		t.Fatalf("%q became %q and %q", text, masked, secrets.Text(text))
	}
}

func TestKnownValueGoesWhereverItIs(t *testing.T) {
	fragments := rapid.SliceOf(rapid.SampledFrom([]string{
		"0f3a9c", "://", "@", ":", "=", `"`, `\`, " ", "\n", "--token", "key", "b'", "bearer ", "BEGIN ", keyBegins, "/t/", "hf_",
	}))
	rapid.Check(t, func(t *rapid.T) {
		checkKnownValueGoes(t, strings.Join(fragments.Draw(t, "before"), ""), strings.Join(fragments.Draw(t, "after"), ""))
	})
}

func FuzzMask(f *testing.F) {
	f.Add(`{"token": \"`, "://a:b@ --password ")
	f.Fuzz(func(t *testing.T, before, after string) { checkKnownValueGoes(t, before, after) })
}
