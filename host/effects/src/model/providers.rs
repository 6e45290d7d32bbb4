//! The providers that plane knows, and which of them a model's name points to.

use serde::Serialize;

/// The protocol that a provider speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    OpenAi,
    Anthropic,
    Gemini,
    Bedrock,
    /// Replies come from a file.
    Scripted,
}

/// How a provider is told of the schema that an answer must fit. plane checks the answer in any case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Structured {
    /// Its API takes the schema.
    Native,
    /// It can be made to write JSON, and reads the schema in the prompt.
    JsonMode,
    /// The schema is that of a tool through which the model answers.
    Tool,
}

/// All of them stream, and take tools.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Provider {
    pub name: &'static str,
    pub api: Api,
    /// Empty where it follows from a region, or there is none.
    pub base_url: &'static str,
    /// The variables that may hold its key, the usual one first.
    pub key_variables: &'static [&'static str],
    pub needs_key: bool,
    /// The names of its models start with one of these, and so need no `PROVIDER/`.
    pub prefixes: &'static [&'static str],
    pub structured: Structured,
    /// Whether any of its models takes images.
    pub images: bool,
    pub embeddings: bool,
    /// For a reply whose request and alias set none.
    pub max_tokens: u32,
}

const fn compatible(name: &'static str, base_url: &'static str, key_variables: &'static [&'static str]) -> Provider {
    Provider {
        name,
        api: Api::OpenAi,
        base_url,
        key_variables,
        needs_key: true,
        prefixes: &[],
        structured: Structured::Native,
        images: true,
        embeddings: true,
        max_tokens: 8192,
    }
}

pub static PROVIDERS: [Provider; 14] = [
    Provider {
        prefixes: &["gpt-", "chatgpt-", "o1", "o3", "o4-", "text-embedding-3-", "text-embedding-ada-"],
        max_tokens: 16_384,
        ..compatible("openai", "https://api.openai.com/v1", &["OPENAI_API_KEY"])
    },
    Provider {
        api: Api::Anthropic,
        prefixes: &["claude-"],
        structured: Structured::Tool,
        embeddings: false,
        max_tokens: 16_384,
        ..compatible("anthropic", "https://api.anthropic.com", &["ANTHROPIC_API_KEY"])
    },
    Provider {
        api: Api::Gemini,
        prefixes: &["gemini-"],
        max_tokens: 16_384,
        ..compatible("gemini", "https://generativelanguage.googleapis.com", &["GEMINI_API_KEY", "GOOGLE_API_KEY"])
    },
    Provider {
        api: Api::Bedrock,
        structured: Structured::Tool,
        max_tokens: 4096,
        ..compatible("bedrock", "", &["AWS_BEARER_TOKEN_BEDROCK"])
    },
    Provider { prefixes: &["grok-"], embeddings: false, ..compatible("grok", "https://api.x.ai/v1", &["XAI_API_KEY"]) },
    Provider {
        structured: Structured::JsonMode,
        embeddings: false,
        ..compatible("groq", "https://api.groq.com/openai/v1", &["GROQ_API_KEY"])
    },
    Provider {
        structured: Structured::JsonMode,
        images: false,
        embeddings: false,
        ..compatible("deepseek", "https://api.deepseek.com/v1", &["DEEPSEEK_API_KEY"])
    },
    compatible("mistral", "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"]),
    compatible("openrouter", "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"]),
    compatible("together", "https://api.together.ai/v1", &["TOGETHER_API_KEY"]),
    compatible("fireworks", "https://api.fireworks.ai/inference/v1", &["FIREWORKS_API_KEY"]),
    Provider {
        needs_key: false,
        max_tokens: 4096,
        ..compatible("ollama", "http://127.0.0.1:11434/v1", &["OLLAMA_API_KEY"])
    },
    Provider {
        needs_key: false,
        max_tokens: 4096,
        ..compatible("vllm", "http://127.0.0.1:8000/v1", &["VLLM_API_KEY"])
    },
    Provider { api: Api::Scripted, needs_key: false, max_tokens: 4096, ..compatible("scripted", "", &[]) },
];

impl Provider {
    pub fn named(name: &str) -> Option<&'static Self> {
        PROVIDERS.iter().find(|provider| provider.name.eq_ignore_ascii_case(name))
    }

    /// The provider that `PROVIDER/MODEL` or a model's prefix points to, and its own name for the model.
    pub fn of_model(name: &str) -> Option<(&'static Self, &str)> {
        match name.split_once('/') {
            Some((provider, model)) => Some((Self::named(provider)?, model)).filter(|_| !model.is_empty()),
            None => {
                Some((PROVIDERS.iter().find(|it| it.prefixes.iter().any(|prefix| name.starts_with(prefix)))?, name))
            }
        }
    }
}
