title: Misspecified bandits
author: the misspec-bandits developers
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", "_build", "**.ipynb_checkpoints"]
bibtex_bibfiles: [references.bib]

execute:
  # "inline" runs every notebook on every build, and lets the prose quote computed numbers.
  execute_notebooks: inline
  timeout: 600

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath, smartquotes]

latex:
  use_jupyterbook_latex: false

launch_buttons:
  binderhub_url: ""
  thebe: false

sphinx:
  extra_extensions: [sphinx_proof, sphinx.ext.autodoc, sphinx.ext.napoleon]
  local_extensions:
    book_extension: tools
    notebook_pages: tools
    quoted_numbers: tools
    reference_pages: tools
  config:
    bibtex_reference_style: author_year
    autodoc_member_order: bysource
    autodoc_inherit_docstrings: false
    autodoc_typehints: none
    add_module_names: false
    toc_object_entries_show_parents: hide
    default_role: code
    myst_ref_domains: [std]
    nb_eval_name_regex: ".*"
    nb_execution_show_tb: true
    nb_merge_streams: true
    html_static_path: [nbs/_static]
    html_context: {default_mode: auto}
    html_css_files: [book.css]
    html_theme_options:
      navbar_persistent: []
      use_download_button: true
      home_page_in_toc: true
