# Writes a man page for each function of the public headers:
#   cmake -DHEADERS=include/shmq -DOUTPUT=man3 -DVERSION=1.2.3 -P function_pages.cmake
#
# A header is read as paragraphs, each a comment and the declarations under it. The functions of one
# paragraph share a page. That page also describes the types and constants that the functions lead
# to, and those that were defined since the previous function.
cmake_minimum_required(VERSION 3.22)

# CMake's lists give ; [ and ] a meaning, so the headers are read with these in their place.
set(SEMICOLON "<semicolon>")
set(OPENING "<opening>")
set(CLOSING "<closing>")
set(COMMENT "/\\*([^*]|\\*[^/])*\\*/")

function(read_paragraphs header out)
  file(READ ${header} text)
  string(REGEX REPLACE " *\\\\\n *" " " text "${text}")
  string(REPLACE "\\" "\\e" text "${text}")
  string(REPLACE ";" ${SEMICOLON} text "${text}")
  string(REPLACE "[" ${OPENING} text "${text}")
  string(REPLACE "]" ${CLOSING} text "${text}")
  string(REGEX REPLACE "\n(#[^d]|#define SHMQ_[A-Z]+_H\n|extern |/\\* ----)[^\n]*" "" text "${text}")
  string(REGEX REPLACE "\n\n+([^ \n])" ";\\1" text "${text}") # a struct may have empty lines
  set(${out} "${text}" PARENT_SCOPE)
endfunction()

function(split_paragraph paragraph comment_out code_out)
  string(REGEX MATCH "^ *${COMMENT}" comment "${paragraph}")
  string(LENGTH "${comment}" length)
  string(SUBSTRING "${paragraph}" ${length} -1 code)
  string(STRIP "${code}" code)
  string(REGEX REPLACE "^ */\\*[ \n]|[ \n]*\\*/$" "" comment "${comment}")
  string(REGEX REPLACE "\n *\\* ?" "\n" comment "\n${comment}")
  string(STRIP "${comment}" comment)
  set(${comment_out} "${comment}" PARENT_SCOPE)
  set(${code_out} "${code}" PARENT_SCOPE)
endfunction()

# A line that is indented by two spaces starts an item of a list. One indented further continues it.
function(format_prose text out)
  string(REGEX REPLACE "\n(  [^\n]*)\n([^ \n])" "\n\\1\n\n\\2" text "\n${text}")
  string(REGEX REPLACE "\n(   +)?([.'])" "\n\\1\\\\&\\2" text "${text}")
  string(REGEX REPLACE "\n  (SHMQ_[A-Z]+(, SHMQ_[A-Z]+)*) *" "\n.TP\n\\1\n\\\\&" text "${text}")
  string(REGEX REPLACE "\n  ([^ ])" "\n.IP\n\\1" text "${text}")
  string(REGEX REPLACE "\n +" "\n" text "${text}")
  string(REPLACE "\n\n" "\n.PP\n" text "${text}")
  string(REGEX REPLACE "(SHMQ_[A-Z0-9_]+|shmq_[a-z0-9_]+)" "\\\\fB\\1\\\\fP" text "${text}")
  set(${out} "${text}" PARENT_SCOPE)
endfunction()

# The comment at the top of a header, where a rule hangs from its first word.
function(format_rules comment out)
  string(REGEX REPLACE "\n([A-Z][a-z]+\\.|Strings) +" "\n<rule>\\1\n" comment "${comment}")
  format_prose("${comment}" text)
  string(REGEX REPLACE "(\n.PP)?\n<rule>" "\n.TP 11\n" text "${text}")
  set(${out} "${text}" PARENT_SCOPE)
endfunction()

# Each line of a definition becomes an item, with the comments above and beside that line.
function(format_definition comment code out)
  set(result "\n.PP")
  if(comment)
    format_prose("${comment}" text)
    string(APPEND result "${text}\n.PP")
  endif()
  string(APPEND result "\n.PD 0")
  string(REGEX MATCHALL "( *${COMMENT}\n)?[^\n/]+(${COMMENT})?" lines "${code}")
  foreach(line IN LISTS lines)
    split_paragraph("${line}" above declaration)
    string(REGEX MATCH "${COMMENT}" beside "${declaration}")
    string(REGEX REPLACE " *${COMMENT}" "" declaration "${declaration}")
    string(REGEX REPLACE "  +" " " declaration "${declaration}")
    split_paragraph("${beside}" beside nothing)
    string(STRIP "${above}\n${beside}" said)
    format_prose("${said}" said)
    set(item "\n.PP\n\\fB${declaration}\\fP")
    if(NOT said STREQUAL "\n")
      string(APPEND item "\n.RS 4${said}\n.RE")
    endif()
    if(line MATCHES "^ ")
      set(item "\n.RS 4${item}\n.RE")
    endif()
    string(APPEND result "${item}")
  endforeach()
  set(${out} "${result}\n.PD" PARENT_SCOPE)
endfunction()

# Adds to the list `definitions` those that this text names, and those that they name in turn.
function(follow_names text)
  string(REGEX MATCHALL "SHMQ_[A-Z0-9_]+|shmq_[a-z0-9_]+" names "${text}")
  foreach(name IN LISTS names)
    string(TOUPPER ${name}_INIT initialiser)
    foreach(index ${defines_${name}} ${defines_${initialiser}})
      if(NOT index IN_LIST definitions)
        list(APPEND definitions ${index})
        follow_names("${code_${index}}")
      endif()
    endforeach()
  endforeach()
  set(definitions ${definitions} PARENT_SCOPE)
endfunction()

function(write_pages index)
  set(comment "${comment_${index}}")
  set(header ${header_${index}})
  list(JOIN functions_${index} ", " names)
  string(REPLACE "\n" " " summary "${comment}")
  string(REGEX REPLACE "([.:] .*|\\.)$" "" summary "${summary}")

  string(REGEX REPLACE "\n +" " " synopsis "${code_${index}}")
  string(REGEX REPLACE "([^\n]+)" ".HP 4\n\\\\fB\\1\\\\fP" synopsis "${synopsis}")
  format_prose("${comment}" description)
  string(REGEX REPLACE "\n.PP(\nReturns .*)" "\n.SH RETURN VALUE\\1" description "${description}")

  set(definitions ${preceding_${index}})
  foreach(source ${index} ${definitions})
    follow_names("${code_${source}} ${comment}")
  endforeach()
  list(SORT definitions COMPARE NATURAL)
  set(types "")
  foreach(definition IN LISTS definitions)
    string(APPEND types "${formatted_${definition}}")
  endforeach()
  if(types)
    set(types "\n.SH TYPES AND CONSTANTS${types}")
  endif()

  string(REGEX MATCHALL "shmq_[a-z0-9_]+\\(" related "${comment} shmq_last_error( shmq_strerror(")
  list(TRANSFORM related REPLACE "\\($" "")
  list(REMOVE_ITEM related ${functions_${index}})
  list(REMOVE_DUPLICATES related)
  list(TRANSFORM related REPLACE ".+" "\n.BR \\0 (3),")
  list(JOIN related "" related)

  set(page "
.nh
.ad l
.SH NAME
${names} - ${summary}
.SH SYNOPSIS
.B #include <shmq/${header}>
${synopsis}
.PP
Link with the flags that \\fBpkg-config --cflags --libs shmq\\fP prints.
.SH DESCRIPTION${description}${types}
.SH NOTES${rules_${header}}
.SH SEE ALSO${related}
.BR shmq (7)
")
  string(REPLACE "-" "\\-" page "${page}")
  string(REPLACE ${OPENING} "[" page "${page}")
  string(REPLACE ${CLOSING} "]" page "${page}")
  string(REPLACE ${SEMICOLON} ";" page "${page}")
  foreach(name IN LISTS functions_${index})
    file(WRITE ${OUTPUT}/${name}.3 ".TH ${name} 3 \"\" \"shmq ${VERSION}\" \"shmq manual\"${page}")
  endforeach()
endfunction()

file(GLOB paths ${HEADERS}/*.h)
set(index 0)
set(pages)
foreach(path IN LISTS paths)
  cmake_path(GET path FILENAME header)
  read_paragraphs(${path} paragraphs)
  list(POP_FRONT paragraphs top)
  split_paragraph("${top}" comment code)
  format_rules("${comment}" rules_${header})

  set(preceding)
  foreach(paragraph IN LISTS paragraphs)
    math(EXPR index "${index} + 1")
    split_paragraph("${paragraph}" comment_${index} code_${index})
    string(REGEX REPLACE "${COMMENT}" "" bare "\n${code_${index}}")
    string(REGEX MATCHALL "\n[a-z][^\n(]*[ *]shmq_[a-z0-9_]+\\(" functions "${bare}")
    if(functions)
      list(TRANSFORM functions REPLACE ".*[ *](shmq_[a-z0-9_]+)\\($" "\\1")
      set(functions_${index} ${functions})
      string(REGEX REPLACE "^The same" "The same as ${previous}()" comment_${index}
        "${comment_${index}}") # a page has no paragraph above it
      list(GET functions 0 previous)
      set(header_${index} ${header})
      set(preceding_${index} ${preceding})
      set(preceding)
      list(APPEND pages ${index})
    elseif(bare MATCHES "shmq_|SHMQ_")
      format_definition("${comment_${index}}" "${code_${index}}" formatted_${index})
      list(APPEND preceding ${index})
      if(NOT bare MATCHES "\n +SHMQ_OK ") # the codes stand on shmq_strerror's page alone
        string(REGEX MATCHALL "(\n +|\n#define )SHMQ_[A-Z0-9_]+|(\n} |\\(\\*)shmq_[a-z0-9_]+" names
          "${bare}")
        list(TRANSFORM names REPLACE ".*[ *]" "")
        foreach(name IN LISTS names)
          set(defines_${name} ${index})
        endforeach()
      endif()
    endif()
  endforeach()
endforeach()

file(REMOVE_RECURSE ${OUTPUT})
foreach(index IN LISTS pages)
  write_pages(${index})
endforeach()
