function text = holdings(exports)
    % HOLDINGS A listing in a few words, such as '2 exports and 1 total: 3 GiB in GPU memory'.

    if isempty(exports)
        text = 'nothing';
        return
    end
    isTotal = ~cellfun('isempty', {exports.operation});
    isQueue = strcmp({exports.type}, 'queue');
    text = strjoin([counted(nnz(~isTotal & ~isQueue), 'export'), counted(nnz(isTotal), 'total'), ...
                    counted(nnz(isQueue), 'queue')], ' and ');
    text = regexprep(text, ' and (?=.* and )', ', ');

    bytes = [exports.bytes];
    onHost = strcmp({exports.place}, 'host');
    amounts = [amount(bytes(~onHost), 'GPU'), amount(bytes(onHost), 'host')];
    if ~isempty(amounts)
        text = [text ': ' strjoin(amounts, ' and ')];
    end
end

function words = counted(count, noun)
    words = {};
    if count > 0
        words = {sprintf('%d %s%s', count, noun, repmat('s', 1, count > 1))};
    end
end

function words = amount(bytes, kind)
    words = {};
    if any(bytes)
        words = {sprintf('%s in %s memory', gpuferry.internal.bytesText(sum(bytes)), kind)};
    end
end
