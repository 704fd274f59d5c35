"""What benchmarks/search_train.py printed."""

from skillvisor.router.model import Evidence, Model, Relevance

LEXICAL = Model(
    relevance=Relevance(words=6.21, phrases=4.69, name=2.91, meaning=0.0, passage=4.32, headings=2.06),
    evidence=Evidence(
        constant=-11.42,
        words=0.97,
        phrases=0.56,
        name=1.63,
        meaning=0.0,
        coverage=1.08,
        summary_share=4.93,
        summary_mass=1.37,
        known=1.44,
        lead=0.82,
        lead_over_rival=0.4,
        size=1.57,
        length=0.58,
        share_by_size=-1.71,
        remainder=-0.02,
    ),
)
SEMANTIC = Model(
    relevance=Relevance(words=5.73, phrases=3.32, name=2.39, meaning=7.68, passage=3.5, headings=2.3),
    evidence=Evidence(
        constant=-10.81,
        words=0.56,
        phrases=0.59,
        name=1.19,
        meaning=2.69,
        coverage=1.53,
        summary_share=4.37,
        summary_mass=1.09,
        known=0.96,
        lead=0.91,
        lead_over_rival=0.39,
        size=1.49,
        length=0.56,
        share_by_size=-1.81,
        remainder=-0.25,
    ),
)
