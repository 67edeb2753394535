//! Made-up secrets, drawn from a seed so that none stands in the source. The tests of the binary and the benchmark
//! use them too.

#![allow(dead_code, reason = "each user needs only some of it")]

/// A service, the usual name of its secret, and the secret's form. `{a20}` is 20 random characters of an alphabet.
///
/// A form with no prefix of its own can be found only by its name.
pub const SERVICES: [(&str, &str, &str); 36] = [
    ("Anthropic", "ANTHROPIC_API_KEY", "sk-ant-api03-{w93}AA"),
    ("OpenAI", "OPENAI_API_KEY", "sk-proj-{w156}"),
    ("OpenRouter", "OPENROUTER_API_KEY", "sk-or-v1-{h64}"),
    ("GitHub", "GITHUB_TOKEN", "ghp_{a36}"),
    ("GitHub, fine-grained", "GH_TOKEN", "github_pat_{a22}_{a59}"),
    ("GitLab", "GITLAB_TOKEN", "glpat-{w20}"),
    ("AWS, key id", "AWS_ACCESS_KEY_ID", "AKIA{U16}"),
    ("AWS, secret", "AWS_SECRET_ACCESS_KEY", "{b40}"),
    ("Google, API", "GOOGLE_API_KEY", "AIza{w35}"),
    ("Google, OAuth", "GOOGLE_CLIENT_SECRET", "GOCSPX-{w28}"),
    ("Azure, storage", "AZURE_STORAGE_KEY", "{b86}=="),
    ("Azure, Entra", "AZURE_CLIENT_SECRET", "{a3}8Q~{w34}"),
    ("Slack", "SLACK_BOT_TOKEN", "xoxb-{d12}-{d13}-{a24}"),
    ("Stripe", "STRIPE_SECRET_KEY", "sk_live_{a99}"),
    ("Twilio", "TWILIO_AUTH_TOKEN", "{h32}"),
    ("SendGrid", "SENDGRID_API_KEY", "SG.{w22}.{w43}"),
    ("Mailgun", "MAILGUN_API_KEY", "key-{h32}"),
    ("Mailchimp", "MAILCHIMP_API_KEY", "{h32}-us{d2}"),
    ("npm", "NPM_TOKEN", "npm_{a36}"),
    ("PyPI", "TWINE_PASSWORD", "pypi-AgEIcHlwaS5vcmc{w150}"),
    ("Docker Hub", "DOCKER_TOKEN", "dckr_pat_{w27}"),
    ("Hugging Face", "HF_TOKEN", "hf_{l34}"),
    ("Groq", "GROQ_API_KEY", "gsk_{a52}"),
    ("DigitalOcean", "DIGITALOCEAN_TOKEN", "dop_v1_{h64}"),
    ("Cloudflare", "CLOUDFLARE_API_TOKEN", "{w40}"),
    ("Heroku", "HEROKU_API_KEY", "{h8}-{h4}-{h4}-{h4}-{h12}"),
    ("Vercel", "VERCEL_TOKEN", "{a24}"),
    ("Datadog", "DD_API_KEY", "{h32}"),
    ("Shopify", "SHOPIFY_ACCESS_TOKEN", "shpat_{h32}"),
    (
        "Supabase",
        "SUPABASE_SERVICE_ROLE_KEY",
        "eyJ{w33}.eyJ{w120}.{w43}",
    ),
    ("Telegram", "TELEGRAM_BOT_TOKEN", "{d10}:AA{w33}"),
    ("Discord", "DISCORD_TOKEN", "MTE{a23}.{w6}.{w38}"),
    ("Vault", "VAULT_TOKEN", "hvs.{w90}"),
    ("Linear", "LINEAR_API_KEY", "lin_api_{a40}"),
    ("Notion", "NOTION_TOKEN", "ntn_{d11}{a35}"),
    ("Atlassian", "JIRA_API_TOKEN", "ATATT3{w177}={U8}"),
];

/// Where secrets turn up. `NAME`, `name` and `camelName` stand for the secret's name, and `VALUE` for the secret.
pub const SETTINGS: [&str; 16] = [
    "NAME=VALUE\n",
    "export NAME=\"VALUE\"\n",
    "./.env-prod:3:NAME=VALUE\n",
    "-NAME='VALUE'\n",
    "name = \"VALUE\"\n",
    "  name: VALUE\n",
    "{\"camelName\":\"VALUE\",\"region\":\"eu\"}",
    "{\"body\":\"{\\\"name\\\": \\\"VALUE\\\"}\"}",
    "const NAME: &str = \"VALUE\";\n",
    "const camelName =\n  'VALUE';\n",
    "define('NAME', 'VALUE');\n",
    "<camelName>VALUE</camelName>\n",
    "- name: NAME\n  value: VALUE\n",
    "ENV NAME VALUE\n",
    "curl -H 'Authorization: Bearer VALUE' https://api.invalid/\n",
    "GET /v1/items?name=VALUE&page=2 200\n",
];

pub struct Samples(fastrand::Rng);

impl Samples {
    pub fn new(seed: u64) -> Samples {
        Samples(fastrand::Rng::with_seed(seed))
    }

    /// `form` with its random parts drawn.
    pub fn draw(&mut self, form: &str) -> String {
        let mut text = String::new();
        let mut rest = form;
        while let Some((before, after)) = rest.split_once('{') {
            let (part, after) = after.split_once('}').unwrap();
            let alphabet = alphabet(&part[..1]);
            text += before;
            for _ in 0..part[1..].parse().unwrap() {
                text.push(alphabet[self.0.usize(..alphabet.len())]);
            }
            rest = after;
        }
        text + rest
    }

    pub fn github_token(&mut self) -> String {
        self.draw("ghp_{a36}")
    }

    /// A key in armour, and the lines between the armour.
    pub fn private_key(&mut self, kind: &str) -> (String, Vec<String>) {
        let mut lines: Vec<String> = (0..12).map(|_| self.draw("{b64}")).collect();
        lines.push(self.draw("{a10}=="));
        let armour = |word: &str| format!("-----{word} {kind}PRIVATE KEY-----\n");
        let key = armour("BEGIN") + &lines.join("\n") + "\n" + &armour("END");
        (key, lines)
    }
}

fn alphabet(name: &str) -> Vec<char> {
    let letters = ('a'..='z').chain('A'..='Z');
    let alphanumeric = letters.clone().chain('0'..='9');
    match name {
        "d" => ('0'..='9').collect(),
        "h" => ('0'..='9').chain('a'..='f').collect(),
        "U" => ('A'..='Z').chain('2'..='7').collect(),
        "l" => letters.collect(),
        "a" => alphanumeric.collect(),
        "w" => alphanumeric.chain(['-', '_']).collect(),
        "b" => alphanumeric.chain(['+', '/']).collect(),
        "p" => ('a'..='z')
            .chain('0'..='9')
            .chain("!@#$%^&*(-_=+)".chars())
            .collect(),
        _ => panic!("no alphabet is called {name}"),
    }
}

/// One of the [`SETTINGS`], filled in.
pub fn place(setting: &str, name: &str, value: &str) -> String {
    let lower = name.to_lowercase();
    let mut words = lower.split('_');
    let mut camel = words.next().unwrap().to_owned();
    for word in words {
        camel += &(word[..1].to_uppercase() + &word[1..]);
    }
    let setting = setting
        .replace("- name:", "- \0:")
        .replace("camelName", &camel);
    let setting = setting.replace("name", &lower).replace("NAME", name);
    setting.replace('\0', "name").replace("VALUE", value)
}

/// Whether `text` holds any twelve characters in a row of `secret`, or all of a shorter one.
pub fn leaks(text: &str, secret: &str) -> bool {
    let width = secret.len().min(12);
    (0..=secret.len() - width).any(|start| text.contains(&secret[start..start + width]))
}
